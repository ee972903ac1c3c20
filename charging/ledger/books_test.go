package ledger

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
	"github.com/reprise/reprise/charging/project"
	"github.com/reprise/reprise/internal/natstest"
)

var march = time.Date(2027, 3, 1, 8, 0, 0, 0, time.UTC)

func must(t checker, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fund(t checker, l *Ledger, name string, units catalog.Money) {
	t.Helper()
	must(t, l.SaveProject(t.Context(), name, "root", march, func(p *project.Project) error { p.CostCode = "CC-1"; return nil }))
	must(t, l.Execute(t.Context(), Order{Action: Fund, Project: name, Amount: units * catalog.Unit, Why: "grant"}, "USD", "root", march))
}

func holding(bill Bill, attempt int, units catalog.Money) Bill {
	bill.Hold = &charging.Hold{Attempt: attempt, Project: "chem", Member: "user1", Currency: "USD", Amount: units * catalog.Unit}
	return bill
}

func tally(t checker, l *Ledger) (tally Tally) {
	t.Helper()
	must(t, l.View(t.Context(), func(b *Books) { tally = b.Tally("chem", "USD") }))
	return tally
}

func wantSound(t checker, l *Ledger) Audit {
	t.Helper()
	audit, err := l.Verify(t.Context())
	if err != nil || len(audit.Faults) > 0 {
		t.Fatal(audit.Faults, err)
	}
	return audit
}

// race settles 100 bills at once from two processes, and counts the receipts that won.
func race(t *testing.T, ledgers [2]*Ledger, bill func(job string) Bill, won func(Receipt) bool) int64 {
	var writers errgroup.Group
	var wins atomic.Int64
	for i := range 100 {
		writers.Go(func() error {
			receipt, err := ledgers[i%2].Settle(t.Context(), bill(fmt.Sprint("j", i)))
			if err == nil && won(receipt) {
				wins.Add(1)
			}
			return err
		})
	}
	must(t, writers.Wait())
	return wins.Load()
}

func TestRivalHoldsNeverPassALimit(t *testing.T) {
	for name, c := range map[string]struct {
		funds, memberLimit catalog.Money
		hold               charging.Hold
	}{
		"the project's funds": {funds: 100},
		"a member's limit":    {funds: 1000, memberLimit: 105},
		"an array's cap":      {funds: 1000, hold: charging.Hold{Array: "7-1", ArrayCap: 100 * catalog.Unit}},
		"an array's width":    {funds: 1000, hold: charging.Hold{Array: "7-1", Width: 10}},
	} {
		js := natstest.JetStream(t)
		l := open(t, js)
		fund(t, l, "chem", c.funds)
		must(t, l.SaveProject(t.Context(), "chem", "root", march, func(p *project.Project) error { p.MemberLimit = c.memberLimit * catalog.Unit; return nil }))
		held := race(t, [2]*Ledger{l, open(t, js)}, func(job string) Bill {
			bill := holding(Bill{Job: job, Revision: 1}, 1, 10)
			bill.Hold.Array, bill.Hold.ArrayCap, bill.Hold.Width = c.hold.Array, c.hold.ArrayCap, c.hold.Width
			return bill
		}, func(r Receipt) bool { return r.Hold != nil })
		if audit := wantSound(t, l); held != 10 || audit.Holds != 10 || tally(t, l).Held != 100*catalog.Unit {
			t.Errorf("%s: %d held, %+v", name, held, audit)
		}
	}
}

func TestRivalEvictionsNeverPassTheProjectsSubsidyCap(t *testing.T) {
	js := natstest.JetStream(t)
	l := open(t, js)
	subsidised := race(t, [2]*Ledger{l, open(t, js)}, func(job string) Bill {
		bill := eviction(job, 1, 10, 1)
		bill.Charges[0].Caps.Project = 105 * catalog.Unit
		return bill
	}, func(r Receipt) bool { return r.Charges[1].Charge.Payer == charging.Institution })
	if wantSound(t, l); subsidised != 10 {
		t.Errorf("%d were subsidised", subsidised)
	}
	wantBalances(t, l, Balances{chem(Subsidy): -100 * catalog.Unit, chem(ProjectFunds): -900 * catalog.Unit, chem(Spent): 1000 * catalog.Unit})
}

func TestAJobsSubsidyStopsAtItsCap(t *testing.T) {
	l := open(t, natstest.JetStream(t))
	for attempt, want := range []charging.Rule{charging.RuleLostEarly, charging.RuleLostEarly, charging.RuleCapped} {
		bill := eviction("j", attempt, 10, uint64(attempt))
		bill.Charges[0].Caps.Job = 20 * catalog.Unit
		receipt, err := l.Settle(t.Context(), bill)
		if err != nil || receipt.Charges[attempt].Charge.Rule != want || settle(t, l, bill) {
			t.Errorf("attempt %d: %+v, %v", attempt, receipt, err)
		}
	}
}

func TestReleaseChargeAndRenewalAreOneWrite(t *testing.T) {
	js := &watched{JetStream: natstest.JetStream(t)}
	l := open(t, js)
	fund(t, l, "chem", 200)
	settle(t, l, holding(Bill{Job: "j", Revision: 1}, 1, 100))
	js.publishes.Store(0)
	settle(t, l, holding(eviction("j", 1, 70, 2), 2, 100))
	if got := tally(t, l); js.publishes.Load() != 1 || got.Free() != 30*catalog.Unit {
		t.Errorf("%d writes, %+v", js.publishes.Load(), got)
	}
	receipt, err := l.Settle(t.Context(), holding(eviction("j", 1, 70, 3), 2, 131))
	if err != nil || receipt.Hold.Amount != 100*catalog.Unit {
		t.Errorf("a raise beyond the funds gave %+v, %v", receipt.Hold, err)
	}
}

func TestOrders(t *testing.T) {
	l := open(t, natstest.JetStream(t))
	fund(t, l, "chem", 500)
	fund(t, l, "bio", 0)
	settle(t, l, eviction("j", 1, 70, 1))
	const u = catalog.Unit
	for _, step := range []struct {
		Order
		free    catalog.Money
		refusal string
	}{
		{Order{Action: Fund, Amount: 10 * u, ID: "PO 1.*"}, 440, ""},
		{Order{Action: Fund, Amount: 10 * u, ID: "PO 1.*"}, 440, ""},
		{Order{Action: Fund, Amount: 11 * u, ID: "PO 1.*"}, 440, "used for another order"},
		{Order{Action: Fund, Amount: -441 * u}, 440, "has 440.00 USD free"},
		{Order{Action: Move, To: "bio", Amount: 40 * u}, 400, ""},
		{Order{Action: Move, To: "bio", Amount: 401 * u}, 400, "has 400.00 USD free"},
		{Order{Action: Move, To: "geo", Amount: u}, 400, `no project "geo"`},
		{Order{Action: SetBalance, Amount: 300 * u}, 300, ""},
		{Order{Action: SetBalance, Amount: 300 * u, AsOf: new(uint64(4))}, 230, ""},
		{Order{Action: SetBalance, Amount: 300 * u, AsOf: new(uint64(4))}, 230, ""},
		{Order{Action: SetFunded, Amount: 100 * u}, 30, ""},
		{Order{Action: Move, To: "bio", Amount: 10 * u}, 20, ""},
		{Order{Action: SetFunded, Amount: 100 * u}, 20, ""},
		{Order{Action: SetFunded, Amount: 90 * u}, 20, ""},
		{Order{Action: Fund, Amount: 10 * u}, 30, ""},
		{Order{Action: SetFunded, Amount: 90 * u}, 30, ""},
		{Order{Action: GiveBack, Amount: 71 * u}, 30, "has paid 70.00"},
		{Order{Action: GiveBack, Amount: 70 * u}, 100, ""},
	} {
		step.Project, step.Why = "chem", "test"
		err := l.Execute(t.Context(), step.Order, "USD", "root", march)
		if (err == nil) != (step.refusal == "") || err != nil && !strings.Contains(err.Error(), step.refusal) || tally(t, l).Free() != step.free*u {
			t.Fatalf("%+v: %v, leaving %s", step, err, tally(t, l).Free())
		}
	}
	wantSound(t, l)
}

func TestARefundIsHeldToTheChargeThatItCites(t *testing.T) {
	l := open(t, natstest.JetStream(t))
	fund(t, l, "chem", 500)
	fund(t, l, "bio", 500)
	paid, free := eviction("j", 1, 70, 1), eviction("k", 1, 10, 1)
	settle(t, l, paid)
	settle(t, l, free)
	const u, charge = catalog.Unit, "job.j.1.charge.1"
	for _, step := range []struct {
		project, cites string
		amount, used   catalog.Money
		refusal        string
	}{
		{"chem", "nope", 1, 70, "no standing charge"},
		{"chem", "job.j.2.charge.1", 1, 70, "no standing charge"},
		{"bio", charge, 1, 70, "no standing charge of project bio"},
		{"chem", "job.k.1.charge.1", 1, 70, "the institution has paid"},
		{"chem", charge, 30, 40, ""},
		{"chem", charge, 41, 40, "has 40.00 USD left to refund"},
		{"chem", charge, 40, 0, ""},
	} {
		err := l.Execute(t.Context(), Order{Action: GiveBack, Project: step.project, Cites: step.cites, Amount: step.amount * u, Why: "test"}, "USD", "root", march)
		var used catalog.Money
		must(t, l.View(t.Context(), func(b *Books) { used = b.Room("", paid.Charges[0].scope()).Member }))
		if (err == nil) != (step.refusal == "") || err != nil && !strings.Contains(err.Error(), step.refusal) || used != step.used*u {
			t.Errorf("%+v: %v, and the member has used %s", step, err, used)
		}
	}
	wantSound(t, l)
}

func TestARefundFollowsItsChargeThroughCorrections(t *testing.T) {
	l := open(t, natstest.JetStream(t))
	fund(t, l, "chem", 500)
	settle(t, l, eviction("j", 1, 70, 1))
	must(t, l.Execute(t.Context(), Order{Action: GiveBack, Project: "chem", Cites: "job.j.1.charge.1", Amount: 30 * catalog.Unit, Why: "test"}, "USD", "root", march))
	for _, step := range []struct {
		bill Bill
		paid catalog.Money
	}{{eviction("j", 1, 65, 2), 35}, {eviction("j", 1, 57, 3), 0}} {
		settle(t, l, step.bill)
		must(t, l.View(t.Context(), func(b *Books) {
			if paid := b.Tally("chem", "USD").Paid; paid != step.paid*catalog.Unit {
				t.Errorf("the project has paid %s, want %d", paid, step.paid)
			}
		}))
	}
	wantSound(t, l)
}

func TestABackupRestoresTheSameBooksAndNeverMixesTwo(t *testing.T) {
	l, restored, other := open(t, natstest.JetStream(t)), open(t, natstest.JetStream(t)), open(t, natstest.JetStream(t))
	fund(t, l, "chem", 500)
	settle(t, l, holding(eviction("j", 1, 70, 2), 2, 100))
	for _, missing := range []bool{true, false} {
		for _, transaction := range transactions(t, l, 0) {
			if added, err := restored.Restore(t.Context(), transaction.Stored()); err != nil || added != missing {
				t.Fatal(added, err)
			}
		}
	}
	if wantSound(t, restored); tally(t, restored) != tally(t, l) || settle(t, restored, holding(eviction("j", 1, 70, 2), 2, 100)) {
		t.Error("the restored books differ")
	}
	fund(t, other, "bio", 1)
	if _, err := other.Restore(t.Context(), transactions(t, l, 0)[0].Stored()); !errors.As(err, new(Refusal)) {
		t.Errorf("got %v", err)
	}
}

func TestANewProcessStartsFromTheSummary(t *testing.T) {
	js := natstest.JetStream(t)
	l := open(t, js)
	fund(t, l, "chem", 500)
	settle(t, l, holding(Bill{Job: "j", Revision: 1}, 1, 100))
	must(t, l.saveSummary(t.Context()))
	settle(t, l, holding(eviction("j", 1, 70, 2), 2, 100))
	fresh := open(t, js)
	if wantSound(t, fresh); tally(t, fresh) != tally(t, l) || fresh.summarised.Load() != 3 {
		t.Errorf("%+v from position %d", tally(t, fresh), fresh.summarised.Load())
	}

	must(t, js.DeleteStream(t.Context(), streamName))
	another := open(t, js)
	storm(t, 4, another)
	if got := tally(t, open(t, js)); got != (Tally{Subsidy: 4 * catalog.Unit}) {
		t.Errorf("the summary of another ledger was used: %+v", got)
	}
}

func TestVerifyFindsWhatAFaultyWriterLeft(t *testing.T) {
	charge := eviction("j", 1, 70, 1).Charges[0]
	inflated := charge
	inflated.Attempt, inflated.Charge.Cost = 2, 71*catalog.Unit
	for want, entry := range map[string]Entry{
		"twice":            charge.entry("again"),
		"not the cost":     inflated.entry("dear"),
		"not the opposite": charge.entry("none").undone("stray", Reversal),
	} {
		l := open(t, natstest.JetStream(t))
		settle(t, l, eviction("j", 1, 70, 1))
		_, err := l.create(t.Context(), Transaction{Version: 1, ID: "stray", Entries: []Entry{entry}})
		must(t, err)
		if audit, err := l.Verify(t.Context()); err != nil || len(audit.Faults) != 1 || !strings.Contains(audit.Faults[0], want) {
			t.Errorf("want %q, got %v, %v", want, audit.Faults, err)
		}
	}
}
