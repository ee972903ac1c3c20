package gateway

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/charging/ledger"
	"github.com/reprise/reprise/charging/statement"
)

// spending sums the ledger's charges by day. It reads only what is new, where a statement reads it all.
type spending struct {
	mutex    sync.Mutex
	position uint64
	sums     map[ledger.Scope]map[spendDay]api.Spend
}

type spendDay struct {
	day   string
	month ledger.Month
}

func (s *spending) add(scope ledger.Scope, line statement.Line) {
	if s.sums[scope] == nil {
		s.sums[scope] = map[spendDay]api.Spend{}
	}
	when := spendDay{cmp.Or(line.Ended, line.Posted).UTC().Format(time.DateOnly), line.Month}
	sum := s.sums[scope][when]
	s.sums[scope][when] = api.Spend{Day: when.day, Month: when.month, Charged: sum.Charged + line.Charged, Subsidy: sum.Subsidy + line.Subsidy}
}

func (s *spending) of(ctx context.Context, l *ledger.Ledger, scope ledger.Scope) ([]api.Spend, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for more := true; more; {
		if s.position == 0 {
			s.sums = map[ledger.Scope]map[spendDay]api.Spend{}
		}
		feed, err := statement.Charges(ctx, l, s.position, pageSize)
		if err != nil {
			if ctx.Err() == nil {
				s.position = 0 // the ledger may have been restored
			}
			return nil, err
		}
		for _, line := range feed.Lines {
			s.add(ledger.Scope{Project: line.Project, Currency: line.Currency}, line)
			if line.User != "" {
				s.add(ledger.Scope{Project: line.Project, Currency: line.Currency, Member: line.User}, line)
			}
		}
		s.position, more = feed.Next, feed.More
	}
	days := slices.AppendSeq([]api.Spend{}, maps.Values(s.sums[scope]))
	slices.SortFunc(days, func(a, b api.Spend) int { return cmp.Or(cmp.Compare(a.Day, b.Day), cmp.Compare(a.Month, b.Month)) })
	return days, nil
}

// projectSpend shows members their own, as their statement does.
func (g *Gateway) projectSpend(ctx context.Context, c call) (any, error) {
	p, err := g.findProject(ctx, c.caller, c.PathValue("name"))
	if err != nil {
		return nil, err
	}
	scope := ledger.Scope{Project: p.Name, Currency: p.Currency}
	if !g.audits(c.caller) && !c.caller.runs(p.Project) {
		scope.Member = c.caller.name
	}
	return g.spending.of(ctx, g.Ledger, scope)
}
