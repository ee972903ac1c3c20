package functions_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"pgregory.net/rapid"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
	"github.com/reprise/reprise/charging/ledger"
	"github.com/reprise/reprise/charging/project"
	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/functions"
	"github.com/reprise/reprise/internal/natstest"
	"github.com/reprise/reprise/requeue"
)

// byTheMinute makes a spot node cost one unit a minute.
const byTheMinute = `
prices:
  - {size: hbv3-120, tier: spot, hourly: 60}
  - {size: hbv2-120, tier: spot, hourly: 60}
  - {size: hbv3-120, tier: paygo, hourly: 180}
  - {size: hbv2-120, tier: paygo, hourly: 180}
`

type failer interface {
	Helper()
	Fatal(...any)
	Context() context.Context
}

// treasury is a site whose writes can be counted, and ended just before or after any one.
type treasury struct {
	functions.Env
	jetstream.JetStream
	t       failer
	writes  *atomic.Int64
	crashAt *atomic.Int64 // counts down, by two a write
}

var errCrashed = errors.New("crashed")

func (tr treasury) write(do func() error) error {
	if tr.crashAt.Add(-1) == 0 {
		return errCrashed
	}
	tr.writes.Add(1)
	if err := do(); tr.crashAt.Add(-1) != 0 {
		return err
	}
	return errCrashed
}

func (tr treasury) Publish(ctx context.Context, subject string, data []byte, opts ...jetstream.PublishOpt) (ack *jetstream.PubAck, err error) {
	return ack, tr.write(func() error { ack, err = tr.JetStream.Publish(ctx, subject, data, opts...); return err })
}

func (tr treasury) CreateKeyValue(ctx context.Context, config jetstream.KeyValueConfig) (jetstream.KeyValue, error) {
	kv, err := tr.JetStream.CreateKeyValue(ctx, config)
	return mortalBucket{kv, tr}, err
}

type mortalBucket struct {
	jetstream.KeyValue
	tr treasury
}

func (b mortalBucket) Update(ctx context.Context, key string, value []byte, revision uint64) (next uint64, err error) {
	return next, b.tr.write(func() error { next, err = b.KeyValue.Update(ctx, key, value, revision); return err })
}

func (b mortalBucket) Put(ctx context.Context, key string, value []byte) (next uint64, err error) {
	return next, b.tr.write(func() error { next, err = b.KeyValue.Put(ctx, key, value); return err })
}

func siteOf(t *testing.T, text string) *catalog.Site {
	path := filepath.Join(t.TempDir(), "site.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	site, err := catalog.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return site
}

func openTreasury(t *testing.T, siteFile string) treasury {
	tr := treasury{JetStream: natstest.JetStream(t), t: t, writes: new(atomic.Int64), crashAt: new(atomic.Int64)}
	env, err := functions.Open(t.Context(), tr, siteOf(t, byTheMinute+siteFile))
	tr.must(err)
	tr.Env = env
	tr.Now = func() time.Time { return dawn }
	return tr
}

func (tr treasury) must(err error) {
	tr.t.Helper()
	if err != nil {
		tr.t.Fatal(err)
	}
}

func (tr treasury) fund(name string, units int, settings map[string]string) {
	tr.must(tr.Ledger.SaveProject(tr.t.Context(), name, "root", dawn, func(p *project.Project) error { return p.Set(tr.Site, settings) }))
	order := ledger.Order{Action: ledger.Fund, Project: name, Amount: catalog.Money(units) * catalog.Unit, Why: "grant"}
	tr.must(tr.Ledger.Execute(tr.t.Context(), order, "USD", "root", dawn))
}

// budgeted begins the story of a job with a time limit of 100 minutes.
func budgeted(id, name string, options requeue.Options) *story {
	st := &story{
		key: requeue.NewKey(id, dawn), now: dawn, attempt: requeue.Sighting{Number: 1, Partition: hbv3, Queued: dawn},
		submission: requeue.Submission{
			Submitted: dawn, Owner: "owner", Project: name, Requeue: true, Options: options, Needs: catalog.Needs{Nodes: 1, TimeLimit: 100 * m},
		},
	}
	st.see(events.JobSubmitted, st.attempt)
	return st
}

// hear dispatches what is new in a story, and returns the job's record.
func (tr treasury) hear(st *story) requeue.Job {
	tr.t.Helper()
	tr.Now = func() time.Time { return st.now }
	for _, e := range st.events {
		tr.must(tr.Dispatch(tr.t.Context(), e))
	}
	st.events, st.now = nil, st.now.Add(time.Microsecond)
	return tr.record(st.key)
}

func (tr treasury) record(key requeue.Key) requeue.Job {
	job, _, err := tr.Records.Jobs.Get(tr.t.Context(), key)
	tr.must(err)
	return job
}

func (tr treasury) sweep() {
	i := slices.IndexFunc(functions.Table, func(f functions.Function) bool { return f.Name == "sweep" })
	tr.must(functions.Table[i].Call(tr.t.Context(), tr.Env, events.Event{}))
}

func (tr treasury) tally(name string) (tally ledger.Tally) {
	tr.must(tr.Ledger.View(tr.t.Context(), func(b *ledger.Books) { tally = b.Tally(name, "USD") }))
	return tally
}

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

func TestTheEdgesOfCharging(t *testing.T) {
	t.Parallel()
	tr := openTreasury(t, "  - {size: hbv2-120, tier: spot, hourly: 120, from: 2027-03-01T06:30:00Z}\n")
	evictedAfter := func(d time.Duration) func(*story) {
		return func(st *story) { st.run(hbv3, 1, d); st.evict(0); st.requeue(5*m, requeue.NodeLost) }
	}
	for i, edge := range []struct {
		name, want string
		tell       func(*story)
	}{
		{"59:59", "institution 59.983333", evictedAfter(59*m + 59*s)},
		{"60:00", "project 60.00", evictedAfter(60 * m)},
		{"57 minutes, noticed at 62", "institution 57.00", evictedAfter(57 * m)},
		{"57 minutes, known only after it was charged as 62", "institution 57.00", func(st *story) {
			evictedAfter(57 * m)(st)
			st.events[2], st.events[3] = st.events[3], st.events[2]
		}},
		{"a failed boot", "institution 0.00", func(st *story) { st.attempt.Nodes = []string{"cold"}; st.requeue(9*m, requeue.NodeLost) }},
		{"a shared node", "project 10.00", func(st *story) {
			st.attempt.CPUs, st.attempt.NodeCPUs = 30, 120
			st.run(hbv3, 1, 40*m)
			st.end(requeue.Completed)
		}},
		{"the clocks go forward", "institution 40.00", func(st *story) {
			st.now = st.now.In(time.FixedZone("GMT", 0))
			st.run(hbv3, 1, 40*m)
			st.now = st.now.In(time.FixedZone("BST", 3600))
			st.requeue(0, requeue.NodeLost)
		}},
		{"the clock is set back", "project 0.00 the end time is before the start time", func(st *story) { st.run(hbv3, 1, -m); st.end(requeue.Completed) }},
		{"the price doubles in mid-attempt", "project 60.00", func(st *story) { st.run(hbv2, 1, 60*m); st.end(requeue.Completed) }},
		{"the price doubled before it", "project 120.00", func(st *story) {
			st.now = st.now.Add(30 * m)
			st.run(hbv2, 1, 60*m)
			st.end(requeue.Completed)
		}},
		{"one of its two nodes is on paygo", "project 40.00", func(st *story) {
			st.say(events.Cloud, events.NodeReady, string(st.key)+"-1", events.Node{VM: "Standard_HB120rs_v2", Tier: "paygo"})
			st.run(hbv3, 2, 10*m)
			st.end(requeue.Completed)
		}},
	} {
		st := budgeted(fmt.Sprint(i), "chem", requeue.Options{})
		edge.tell(st)
		tr.hear(st)
		charges, err := tr.Ledger.JobCharges(t.Context(), string(st.key))
		if err != nil || len(charges) != 1 {
			t.Fatalf("%s: %v, %v", edge.name, charges, err)
		}
		if c := charges[0].Charge; strings.TrimSpace(fmt.Sprint(c.Payer, " ", c.Cost, " ", c.Flag)) != edge.want {
			t.Errorf("%s: %+v, want %s", edge.name, c, edge.want)
		}
	}
}

func TestNewRulesPricesAndCurrencyLeaveAPastAttemptAlone(t *testing.T) {
	t.Parallel()
	tr, st := openTreasury(t, ""), budgeted("1", "chem", requeue.Options{})
	st.run(hbv3, 1, 30*m)
	st.requeue(0, requeue.NodeLost)
	tr.hear(st)
	tr.Site = siteOf(t, "currency: GBP\nper_usd: 0.8\ncharging: {free_under: 0, tax_percent: 20}")
	st.submission.Project = "bio"
	st.run(hbv3, 1, 60*m)
	st.end(requeue.Completed)
	tr.hear(st)
	entries, err := tr.Ledger.JobEntries(t.Context(), string(st.key))
	var got []string
	for _, e := range entries {
		got = append(got, fmt.Sprint(e.Settlement.Project, " ", e.Settlement.Charge.Payer, " ", e.Settlement.Charge.Cost, " ", e.Settlement.Currency))
	}
	if err != nil || !slices.Equal(got, []string{"chem institution 30.00 USD", "bio project 0.38016 GBP"}) {
		t.Errorf("%q, %v", got, err)
	}
}

func wantStopped(t *testing.T, job requeue.Job, reason string) {
	t.Helper()
	if plan := job.Latest().Plan; plan == nil || plan.Stopped != (reason != "") || !strings.Contains(plan.Reason, reason) || !job.Funding.Cleared() {
		t.Fatalf("want %q, got %+v with %+v", reason, plan, job.Funding)
	}
}

func TestS11RetriesThatBurnMoneyStopAtEachLimit(t *testing.T) {
	t.Parallel()
	tr := openTreasury(t, "")
	tr.fund("chem", 300, nil)
	st := budgeted("1", "chem", requeue.Options{MaxCost: 130 * catalog.Unit, MaxAttempts: 4, NoFallback: true})
	burn := func(d time.Duration) requeue.Job {
		st.run(hbv3, 1, d)
		st.requeue(0, requeue.NodeLost)
		return tr.hear(st)
	}
	set := func(options requeue.Options) requeue.Job {
		job, err := tr.Revise(t.Context(), st.key, func(job *requeue.Job) { job.Amended = &options })
		tr.must(err)
		return job
	}
	burn(10 * m)
	wantStopped(t, burn(70*m), "")
	wantStopped(t, burn(70*m), "140.00 of its --max-cost of 130.00 is spent or committed; to go on: reprise set 1 --max-cost=")
	wantStopped(t, set(requeue.Options{MaxAttempts: 4, NoFallback: true}), "")
	wantStopped(t, burn(70*m), "--max-attempts=8")
	wantStopped(t, set(requeue.Options{NoFallback: true}), "could cost 100.00, and project chem has 90.00 free; to go on, ask the project's administrator, or take a shorter time limit: scontrol update jobid=1 timelimit=89")
	if got := tr.tally("chem"); got.Held != 0 || got.Paid != 210*catalog.Unit || got.Subsidy != 10*catalog.Unit {
		t.Errorf("%+v", got)
	}
	tr.fund("chem", 10, nil)
	tr.sweep()
	if wantStopped(t, tr.record(st.key), ""); tr.tally("chem").Free() != 0 {
		t.Errorf("%+v", tr.tally("chem"))
	}
}

func TestAMoveNeedsTheProjectsLeaveAndARaisedHold(t *testing.T) {
	t.Parallel()
	for i, c := range []struct {
		funds    int
		settings map[string]string
		option   requeue.Paygo
		want     string
	}{
		{300, map[string]string{"paygo": "auto"}, "", paygo + " 300.00"},
		{299, map[string]string{"paygo": "auto"}, "", "has 299.00 free"},
		{300, map[string]string{"paygo": "never"}, requeue.PaygoAuto, "forbids moves to paygo"},
		{300, map[string]string{"partitions": hbv3}, requeue.PaygoAuto, "may not use it"},
		{300, map[string]string{"member-limit": "200"}, requeue.PaygoAuto, "200.00 left of a member's limit"},
	} {
		tr := openTreasury(t, "policy: {stalled_attempts: 1}")
		tr.fund("chem", c.funds, c.settings)
		st := budgeted("1", "chem", requeue.Options{Paygo: c.option, NoFallback: true})
		st.run(hbv3, 1, m)
		st.requeue(0, requeue.NodeLost)
		plan := tr.hear(st).Latest().Plan
		if got := fmt.Sprint(plan.Partition, " ", tr.tally("chem").Held, " ", plan.Rejected); !strings.Contains(got, c.want) || i > 0 && !strings.HasPrefix(got, hbv3+" 100.00") {
			t.Errorf("%s, want %s", got, c.want)
		}
	}
}

func TestTasksSeenAtOnceShareTheirArraysMaxCost(t *testing.T) {
	t.Parallel()
	tr := openTreasury(t, "")
	var tasks sync.WaitGroup
	var keys []requeue.Key
	for task := range 20 {
		st := budgeted(fmt.Sprint("7_", task), "no-budget", requeue.Options{MaxCost: 350 * catalog.Unit})
		keys = append(keys, st.key)
		tasks.Go(func() {
			if err := tr.Dispatch(t.Context(), st.events[0]); err != nil {
				t.Error(err)
			}
		})
	}
	tasks.Wait()
	tr.sweep()
	free := slices.DeleteFunc(keys, func(key requeue.Key) bool { plan := tr.record(key).Latest().Plan; return plan != nil && plan.Stopped })
	if len(free) != 3 || tr.tally("no-budget") != (ledger.Tally{}) {
		t.Errorf("%v may start, with %+v", free, tr.tally("no-budget"))
	}
}

func TestABudgetAddsNoWriteToALostAttempt(t *testing.T) {
	t.Parallel()
	var writes [2]int64
	for i, name := range []string{"no-budget", "chem"} {
		tr := openTreasury(t, "")
		tr.fund("chem", 1000, nil)
		st := budgeted("1", name, requeue.Options{})
		st.run(hbv3, 1, 70*m)
		tr.hear(st)
		tr.writes.Store(0)
		st.evict(0)
		st.requeue(s, requeue.NodeLost)
		tr.hear(st)
		writes[i] = tr.writes.Load()
	}
	if writes[0] != writes[1] || writes[1] > 6 {
		t.Errorf("writes to records and the ledger: %v", writes)
	}
	t.Log(writes)
}
