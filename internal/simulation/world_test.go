package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging/ledger"
	"github.com/reprise/reprise/charging/project"
	"github.com/reprise/reprise/connect"
	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/functions"
	"github.com/reprise/reprise/requeue"
	"github.com/reprise/reprise/scheduler"
)

// world is one run. It lives in a synctest bubble.
type world struct {
	ctx       context.Context
	dice      *dice
	plan      plan
	began     time.Time
	server    *server
	bus       *bus
	cluster   *cluster
	connector atomic.Pointer[connect.Connector]
	// outage lets a story crash the connector, and keep it away for a time.
	outage atomic.Pointer[func(time.Duration)]
	// truth reads the records and the ledger with no delay and no fault.
	truth   functions.Env
	running sync.WaitGroup

	noting sync.Mutex
	outcome
}

// outcome is what a run leaves: what happened, how often, and what was wrong.
type outcome struct {
	story  []line
	counts map[string]int
	faults []string
}

// line is formatted only if somebody reads it.
type line struct {
	at     time.Duration
	format string
	args   []any
}

func (l line) String() string {
	return fmt.Sprintf("%11.6f ", l.at.Seconds()) + fmt.Sprintf(l.format, l.args...)
}

// told is the story. What happens at one instant is sorted, since its order is chance.
func (o outcome) told() string {
	var lines []string
	for _, l := range o.story {
		lines = append(lines, l.String())
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func (w *world) log(format string, args ...any) {
	w.noting.Lock()
	defer w.noting.Unlock()
	w.story = append(w.story, line{time.Since(w.began), format, args})
}

func (w *world) count(what string) {
	w.noting.Lock()
	defer w.noting.Unlock()
	w.counts[what]++
}

func (w *world) fail(format string, args ...any) {
	w.log("FAULT: "+format, args...)
	w.noting.Lock()
	defer w.noting.Unlock()
	w.faults = append(w.faults, fmt.Sprintf(format, args...))
}

func (w *world) calm() bool { return time.Since(w.began) > w.plan.rough }

func (w *world) after(d time.Duration, do func()) {
	time.AfterFunc(d, func() {
		if w.ctx.Err() == nil {
			do()
		}
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) open(p *process) functions.Env {
	return must(functions.Open(w.ctx, link{server: w.server, from: p}, site))
}

// patience is how long after the last fault all must be over.
const patience = 20 * time.Minute

func simulate(ctx context.Context, seed uint64, adjust func(*plan)) outcome {
	ctx, stop := context.WithCancel(ctx)
	w := &world{ctx: ctx, dice: &dice{seed: seed, rolls: map[uint64]uint64{}}, began: time.Now(), outcome: outcome{counts: map[string]int{}}}
	w.plan = draw(w.dice.about("plan"))
	adjust(&w.plan)
	w.bus = &bus{world: w, ready: make(chan events.Event, 512)}
	w.server = &server{streams: map[string]*storage{}, bus: w.bus}
	w.cluster = &cluster{world: w, hint: make(chan struct{})}
	for _, partition := range []string{hbv3, hbv2, paygo, "paygo-hbv2-120"} {
		for i := range 2 {
			w.cluster.nodes = append(w.cluster.nodes, &node{Node: scheduler.Node{
				Name: fmt.Sprint(partition, "-", i), Partitions: []string{partition}, CPUs: 120, Cloud: true, Off: true, Timeout: nodeTimeout,
			}})
		}
	}
	w.truth = w.open(nil)
	w.fund(w.plan.funds)
	for _, wish := range w.plan.wishes {
		w.after(wish.at, func() { w.cluster.change(func() { w.cluster.submit(wish) }) })
	}
	if w.plan.script != nil {
		w.plan.script(w)
	}
	w.running.Go(func() { w.host("host 1") })
	w.running.Go(func() { w.host("host 2") })
	w.running.Go(w.connect)

	for topped := false; !w.over() && time.Since(w.began) < w.plan.rough+patience; time.Sleep(10 * time.Second) {
		if w.calm() && !topped && w.plan.funds > 0 {
			w.fund(100 * catalog.Unit)
			topped = true
		}
	}
	stop()
	w.running.Wait()
	w.cluster.change(w.cluster.checkEnd)
	time.Sleep(time.Minute) // for whatever is still asleep
	return w.outcome
}

func (w *world) fund(amount catalog.Money) {
	if amount > 0 {
		must(0, w.truth.Ledger.SaveProject(w.ctx, account, "root", time.Now(), func(*project.Project) error { return nil }))
		must(0, w.truth.Ledger.Execute(w.ctx, ledger.Order{Action: ledger.Fund, Project: account, Amount: amount, Why: "a grant"}, site.Currency, "root", time.Now()))
	}
}

// over holds once the scheduler has forgotten every job, and Reprise has nothing left to do.
func (w *world) over() bool {
	w.cluster.mutex.Lock()
	defer w.cluster.mutex.Unlock()
	c := w.cluster
	if len(c.all) < len(w.plan.wishes) || len(c.queue) > 0 || len(c.history) > 0 || w.bus.backlog.Load() > 0 {
		return false
	}
	w.noting.Lock()
	defer w.noting.Unlock()
	for _, j := range c.all {
		for _, record := range c.recordsOf(j) {
			if !c.blind() && slices.ContainsFunc(record.Attempts, func(a requeue.Attempt) bool { return a.Exit == "" }) {
				return false
			}
		}
	}
	return len(must(w.truth.Records.Jobs.Open(w.ctx))) == 0 && (w.counts["drop"] == 0 || time.Since(w.began) > w.plan.rough+2*time.Minute)
}

// connect runs one connector after another, with an outage after each crash.
func (w *world) connect() {
	r := w.dice.about("outages")
	for life := 1; w.ctx.Err() == nil; life++ {
		p := w.spawn(fmt.Sprint("connector ", life), w.plan.connector)
		env := w.open(p)
		connector := connect.New(connect.Config{
			Scheduler: commands{w.cluster, p}, Site: site, Bus: env.Bus, Records: env.Records, Holder: p.name, Poll: 10 * time.Second, Now: time.Now,
		})
		w.connector.Store(connector)
		outage := between(r, 0, oneOf(r, time.Second, 100*time.Second))
		w.outage.Store(new(func(d time.Duration) { outage = d; p.kill() }))
		connector.Run(p.life)
		if sleep(w.ctx, outage) {
			w.count("connector crash")
		}
	}
}

// wrap does what `reprise run` does: it saves now and then, and at a notice.
func (w *world) wrap(job scheduler.Job) (stop func()) {
	ctx, stop := context.WithCancel(w.ctx)
	report := func(kind events.Type, work requeue.Work) {
		if ctx.Err() != nil {
			return
		}
		if a, err := w.connector.Load().Attempt(ctx, job.ID, job.Attempt, job.UID); err == nil {
			from := events.Sender{Role: events.Job, Name: string(a.Key)}
			w.bus.send(events.New(ctx, from, kind, from.Name, time.Now(), requeue.Report{Attempt: job.Attempt, Work: work}))
		}
	}
	r := w.dice.about("wrap", job.ID)
	go func() {
		sleep(ctx, between(r, time.Millisecond, time.Second))
		report(events.AttemptReported, requeue.Work{Began: time.Now()})
		for sleep(ctx, between(r, time.Millisecond, time.Second)) {
			interval, cancel := context.WithTimeout(ctx, 20*time.Second)
			_, err := w.connector.Load().AwaitNotice(interval, job.ID, job.Attempt, job.UID)
			due := interval.Err() != nil
			cancel()
			if saved := (requeue.Mark{Text: "1", At: time.Now()}); err == nil && sleep(ctx, between(r, time.Millisecond, time.Second)) {
				report(events.AttemptReported, requeue.Work{Saved: saved, Ready: time.Now()})
			} else if due && ctx.Err() == nil {
				report(events.CheckpointCommitted, requeue.Work{Saved: saved})
			}
		}
	}()
	return stop
}
