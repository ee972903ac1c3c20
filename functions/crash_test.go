package functions_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
	"github.com/reprise/reprise/charging/ledger"
	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/requeue"
)

// funded fails if the connector would release or move the job with less held than it could cost.
func (tr treasury) funded(key requeue.Key) {
	job := tr.record(key)
	latest := job.Latest()
	if job.Submission.Seen.IsZero() || !latest.Waiting() || latest.Plan == nil || latest.Plan.Stopped || !job.Funding.Cleared() {
		return
	}
	var hold charging.Hold
	tr.must(tr.Ledger.View(tr.t.Context(), func(b *ledger.Books) { hold = b.Holds[string(key)] }))
	partition, err := tr.Site.Partition(latest.Plan.Partition)
	tr.must(err)
	if need := tr.Site.Price(partition, dawn).Hourly * 100 / 60; hold.Attempt != latest.Number || hold.Amount < need {
		tr.t.Fatal("attempt", latest.Number, "would start in", partition.Name, "with", hold)
	}
}

func randomStory(t *rapid.T, id, name string) *story {
	st := budgeted(id, name, requeue.Options{Paygo: rapid.SampledFrom([]requeue.Paygo{requeue.PaygoAuto, requeue.PaygoNever}).Draw(t, "paygo")})
	for range rapid.IntRange(0, 3).Draw(t, "losses") {
		st.run(rapid.SampledFrom([]string{hbv3, hbv3, hbv2, paygo}).Draw(t, "partition"), 1, rapid.SampledFrom([]time.Duration{5 * m, 57 * m, 60 * m, 90 * m}).Draw(t, "ran"))
		if rapid.Bool().Draw(t, "the cloud tells") {
			st.evict(0)
		}
		st.requeue(5*m, requeue.NodeLost)
	}
	exit := rapid.SampledFrom([]requeue.Exit{requeue.Completed, requeue.Failed, requeue.Cancelled, requeue.TimedOut, requeue.OutOfMemory, requeue.Unseen}).Draw(t, "exit")
	if exit != requeue.Cancelled || rapid.Bool().Draw(t, "starts") {
		st.run(hbv3, 1, 20*m)
	}
	st.end(exit)
	return st
}

func TestTheBooksStayRightThroughRepeatsReorderingAndCrashes(t *testing.T) {
	t.Parallel()
	site, round := openTreasury(t, "policy: {stalled_attempts: 1}\ncharging: {job_subsidy_cap: 100, project_subsidy_cap: 120}"), 0
	rapid.Check(t, func(t *rapid.T) {
		round++
		tr, name := site, fmt.Sprint("p", round)
		tr.t = t
		tr.fund(name, rapid.SampledFrom([]int{0, 100, 250, 400, 2000}).Draw(t, "funds"), nil)
		var keys []requeue.Key
		var deliveries []events.Event
		for i := range rapid.IntRange(1, 3).Draw(t, "jobs") {
			st := randomStory(t, fmt.Sprint(10*round+i), name)
			keys = append(keys, st.key)
			for _, e := range st.events {
				deliveries = append(deliveries, slices.Repeat([]events.Event{e}, rapid.IntRange(1, 2).Draw(t, "copies"))...)
			}
		}
		if rapid.Bool().Draw(t, "reordered") {
			deliveries = rapid.Permutation(deliveries).Draw(t, "order")
		} else {
			slices.SortStableFunc(deliveries, func(a, b events.Event) int { return a.Time().Compare(b.Time()) })
		}
		// An event whose handler crashed comes again, but only after the others.
		for atOnce, crashes := rapid.IntRange(1, 3).Draw(t, "at once"), 12; len(deliveries) > 0; crashes-- {
			batch := deliveries[:min(atOnce, len(deliveries))]
			if tr.crashAt.Store(0); crashes > 0 {
				tr.crashAt.Store(rapid.Int64Range(0, 14).Draw(t, "crash"))
			}
			faults := make([]error, len(batch))
			var handlers sync.WaitGroup
			for i, e := range batch {
				handlers.Go(func() { faults[i] = tr.Dispatch(t.Context(), e) })
			}
			handlers.Wait()
			tr.crashAt.Store(0)
			deliveries = deliveries[len(batch):]
			for i, fault := range faults {
				if errors.Is(fault, errCrashed) {
					deliveries = append(deliveries, batch[i])
				} else {
					tr.must(fault)
				}
			}
			for _, key := range keys {
				tr.funded(key)
			}
		}
		tr.sweep()

		var want ledger.Tally
		for _, key := range keys {
			job := tr.record(key)
			charges, err := tr.Ledger.JobCharges(t.Context(), string(key))
			ran := slices.DeleteFunc(slices.Clone(job.Attempts), func(a requeue.Attempt) bool { return len(a.Nodes) == 0 })
			if err != nil || job.Open(tr.Site.Charging) || len(charges) != len(ran) {
				t.Fatalf("%d charges for %+v: %v", len(charges), job, err)
			}
			subsidy := job.Spent(tr.Site.Charging, charging.Institution)
			if want.Paid, want.Subsidy = want.Paid+job.Spent(tr.Site.Charging, charging.Project), want.Subsidy+subsidy; subsidy > 100*catalog.Unit {
				t.Fatal("a job's subsidy is", subsidy)
			}
		}
		if got := tr.tally(name); got.Held != 0 || got.Holds != 0 || got.Paid != want.Paid || got.Subsidy != want.Subsidy || got.Subsidy > 120*catalog.Unit {
			t.Fatalf("the ledger has %+v, and the records %+v", got, want)
		}
	})
	audit, err := site.Ledger.Verify(t.Context())
	var total catalog.Money
	for _, balance := range audit.Balances {
		total += balance.Amount
	}
	if err != nil || len(audit.Faults) > 0 || total != 0 || audit.Holds != 0 {
		t.Errorf("out of balance by %s, with %d holds: %v, %v", total, audit.Holds, audit.Faults, err)
	}
}

// The record may end up as it began, wanting and knowing of no hold, while the ledger has one.
func TestAHoldThatACrashHidIsStillReleased(t *testing.T) {
	t.Parallel()
	tr := openTreasury(t, "")
	tr.fund("chem", 1000, nil)
	for crash := range int64(9) {
		st := budgeted(fmt.Sprint(crash), "chem", requeue.Options{})
		tr.crashAt.Store(crash)
		_ = tr.Dispatch(t.Context(), st.events[0]) // it never comes again
		tr.crashAt.Store(0)
		st.events, st.now = nil, st.now.Add(s)
		st.end(requeue.Cancelled)
		tr.hear(st)
		if held := tr.tally("chem").Held; held != 0 {
			t.Fatalf("a crash at %d left %s held", crash, held)
		}
	}
}
