package ledger

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
)

// refundable checks a refund against the charge that it cites, if any, and gives that charge's owner.
func (l *Ledger) refundable(ctx context.Context, o Order, currency string) (member string, err error) {
	if o.Cites == "" {
		return "", nil
	}
	var job jobBooks
	if key, _, _ := strings.Cut(strings.TrimPrefix(o.Cites, "job."), "."); jobKey.MatchString(key) {
		if job, err = l.readJob(ctx, key); err != nil {
			return "", err
		}
	}
	charges := slices.Collect(maps.Values(job.charges))
	i := slices.IndexFunc(charges, func(e Entry) bool {
		return e.ID == o.Cites && e.Settlement.Project == o.Project && e.Settlement.Currency == currency
	})
	if i < 0 {
		return "", refusef("%.150q is no standing charge of project %s: take the id from `reprise ledger statement --csv`", o.Cites, o.Project)
	}
	s := charges[i].Settlement
	if s.Charge.Payer == charging.Institution {
		return "", refusef("the institution has paid for %s already: cite a charge that the project paid", o.Cites)
	}
	var left catalog.Money
	if err = l.View(ctx, func(b *Books) { left = s.Charge.Cost - b.Refunded[o.Cites] }); err == nil && o.Amount > left {
		err = refusef("%s has %s %s left to refund: refund no more than that", o.Cites, left, currency)
	}
	return s.scope().Member, err
}

// carryRefund takes back what was refunded of a charge that is being replaced, since its
// reversal returns all of it. If the project still pays, the refund passes to the new charge.
func carryRefund(old, replacement Entry, books *Books) []Entry {
	refunded := books.Refunded[old.ID]
	if old.Settlement == nil || refunded == 0 {
		return nil
	}
	refund := func(suffix string, of Entry, amount catalog.Money) Entry {
		s := of.Settlement
		return Entry{
			ID: replacement.ID + suffix, Kind: Refund, Cites: of.ID, Member: s.scope().Member, CostCode: of.CostCode,
			Postings: move(amount, Account{Subsidy, s.Project, s.Currency}, Account{ProjectFunds, s.Project, s.Currency}),
		}
	}
	entries := []Entry{refund(".unrefund", old, -refunded)}
	if was, is := old.Settlement, replacement.Settlement; is.Project == was.Project && is.Currency == was.Currency && is.Charge.Payer == charging.Project {
		entries = append(entries, refund(".refund", replacement, min(refunded, is.Charge.Cost)))
	}
	return entries
}
