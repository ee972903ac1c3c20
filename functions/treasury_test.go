package functions_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprise/reprise/catalog"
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
