// Package simulate runs one job over traces of spot capacity on a virtual clock,
// under Reprise's own decision core or under a policy to compare it with.
package simulate

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/catalog"
)

// Pool is a partition, its price for a node-hour and, on spot, its capacity.
type Pool struct {
	Partition catalog.Partition
	Hourly    catalog.Money
	Trace     Trace
}

// Setup is a job and its surroundings.
type Setup struct {
	// Site gives the policy's settings.
	Site *catalog.Site
	// Spot lists the job's own pool, then its fallbacks. Paygo never fails.
	Spot  []Pool
	Paygo Pool
	Nodes int

	Work, FinishBy time.Duration
	// Changeover is billed at every start, and does no work.
	Changeover time.Duration
	// Ideal shows capacity at once and loses no work. Otherwise a request takes
	// Boot to be granted or refused, and an eviction loses the work since the last save.
	Ideal           bool
	Boot, SaveEvery time.Duration

	Policy string
	// Starts is how many runs to make, spread evenly over the traces.
	Starts int
}

// Policies lists the names that Setup.Policy may have.
var Policies = []string{"reprise", "stock", "greedy", "uniform-progress", "optimal"}

// Result holds means over the starts. Cost counts every attempt, whoever pays.
type Result struct {
	Policy    string        `json:"policy"`
	Ideal     bool          `json:"ideal"`
	Starts    int           `json:"starts"`
	Cost      catalog.Money `json:"cost"`
	PaygoCost catalog.Money `json:"paygo_cost"`
	Currency  string        `json:"currency"`
	// OnTime is the share of the runs that met the deadline.
	OnTime float64 `json:"on_time"`
	// Unfinished counts the runs that were given up. With any, Cost is only what was spent until then.
	Unfinished int `json:"unfinished"`
}

// Percent is the cost as a percentage of paygo's.
func (r Result) Percent() float64 { return 100 * float64(r.Cost) / float64(max(1, r.PaygoCost)) }

const (
	longestTick = 3 * time.Minute
	maxTicks    = 200_000
	maxStarts   = 100_000
)

// model is a checked Setup.
type model struct {
	Setup
	// pools are the spot pools, then paygo.
	pools []Pool
	paygo int
	// tick divides every duration.
	tick time.Duration
}

func (s Setup) model() (*model, error) {
	if s.Ideal {
		s.Boot, s.SaveEvery = 0, 0
	}
	m := &model{Setup: s, pools: append(slices.Clone(s.Spot), s.Paygo), paygo: len(s.Spot), tick: longestTick}
	for _, d := range []time.Duration{s.Work, s.Changeover, s.Boot, s.SaveEvery} {
		for d > 0 {
			m.tick, d = d, m.tick%d
		}
	}
	switch {
	case !slices.Contains(Policies, s.Policy):
		return nil, fmt.Errorf("there is no policy %.40q: use %s", s.Policy, strings.Join(Policies, ", "))
	case len(s.Spot) == 0:
		return nil, errors.New("there is no trace: give one, such as --trace spot-hbv3-120=synthetic")
	case s.Work <= 0 || s.FinishBy <= 0:
		return nil, errors.New("the job needs work and a deadline, such as --work 48h --finish-by 60h")
	case s.Starts < 1 || s.Starts > maxStarts || s.Nodes < 1 || s.Nodes > plenty:
		return nil, fmt.Errorf("a count is out of range: give --starts from 1 to %d, and --nodes from 1 to %d", maxStarts, plenty)
	case max(s.Work, s.FinishBy, s.Changeover, s.Boot, s.SaveEvery) > min(year, maxTicks*m.tick):
		return nil, fmt.Errorf("the run is over a year, or %d steps of %s: shorten it, or give the times in whole minutes", maxTicks, m.tick)
	case s.Policy == "optimal" && int64(s.Work/m.tick)*int64((s.FinishBy-s.Work)/m.tick) > maxStates:
		return nil, fmt.Errorf("the optimum of so long a run, in steps of %s, is out of reach: shorten it, or give the times in multiples of %s", m.tick, longestTick)
	}
	var partitions []catalog.Partition
	var prices []catalog.Money
	for _, p := range m.pools {
		partitions, prices = append(partitions, p.Partition), append(prices, p.Hourly)
	}
	var err error
	if m.Site, err = s.Site.Only(partitions, prices); err != nil {
		return nil, err
	}
	m.Site.Policy.Changeover, m.Site.Policy.LostWork = catalog.Duration(m.restart()), catalog.Duration(s.SaveEvery)
	if s.Ideal {
		m.Site.Policy.BackoffBase = 0 // it spaces out tries, and here nothing is learnt by trying
	}
	return m, nil
}

// restart is the time from asking for a node to working on it. A decision takes a tick.
func (m *model) restart() time.Duration { return max(m.tick, m.Boot+m.Changeover) }

// start is where in the traces the nth run begins.
func (m *model) start(n int) time.Duration {
	room := m.Spot[0].Trace.length()
	for _, p := range m.Spot {
		room = min(room, p.Trace.length())
	}
	return max(0, room-m.FinishBy) / time.Duration(max(1, m.Starts-1)) * time.Duration(n)
}

func (m *model) up(pool int, at time.Duration) bool {
	return pool == m.paygo || m.pools[pool].Trace.at(at) >= float64(m.Nodes)
}

// price is what the job costs in a pool for a time, in millionths.
func (m *model) price(pool int, d time.Duration) float64 {
	return float64(m.pools[pool].Hourly) * float64(m.Nodes) * d.Hours()
}

func (m *model) play(start time.Duration, traced bool) outcome {
	r := &run{model: m, start: start, pool: idle, lost: idle}
	switch m.Policy {
	case "optimal":
		return m.optimum(start, traced)
	case "stock":
		return r.play(stock)
	case "greedy":
		return r.play(greedy)
	case "uniform-progress":
		return r.play(uniformProgress)
	}
	return r.play(newCore(m).choose)
}

// Run plays every start.
func (s Setup) Run(ctx context.Context) (Result, error) {
	m, err := s.model()
	if err != nil {
		return Result{}, err
	}
	outcomes := make([]outcome, s.Starts)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for n := 0; n < s.Starts && ctx.Err() == nil; n++ {
		group.Go(func() error {
			outcomes[n] = m.play(m.start(n), false)
			outcomes[n].stays = nil
			return nil
		})
	}
	_ = group.Wait() // no run fails
	var cost, onTime float64
	var unfinished int
	for _, o := range outcomes {
		if o.givenUp {
			unfinished++
		}
		if cost += o.cost; o.onTime {
			onTime++
		}
	}
	return Result{
		Policy: s.Policy, Ideal: s.Ideal, Starts: s.Starts, Currency: s.Site.Currency, OnTime: onTime / float64(s.Starts), Unfinished: unfinished,
		Cost: catalog.Money(cost/float64(s.Starts) + 0.5), PaygoCost: catalog.Money(m.price(m.paygo, s.Work+s.Changeover) + 0.5),
	}, ctx.Err()
}
