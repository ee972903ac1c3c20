// Package records keeps the records of jobs, nodes and pools in JetStream.
// Every change is a compare-and-swap, so any number of processes may share them.
package records

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/requeue"
)

// Store is all the records of one site.
type Store struct {
	Jobs  Jobs
	Nodes Bucket[requeue.Node]
	VMs   Bucket[Placed]
	Pools Single[requeue.Pools]
	Pause Single[Pause]
	Lease Single[Lease]

	Census  Census
	Scripts Scripts
	Outbox  Outbox

	Sessions Sessions

	Health Health
	// Shortages holds the history of each pool, apart from the record that every decision reads.
	Shortages Bucket[requeue.History]
}

// Single is a record of which a site has one.
type Single[T any] struct {
	in   *Bucket[T]
	name string
}

// Get reads the record.
func (s Single[T]) Get(ctx context.Context) (T, error) { return s.in.Get(ctx, s.name) }

// Update applies change to the record, again if somebody else wrote it meanwhile.
func (s Single[T]) Update(ctx context.Context, change func(*T)) (T, error) {
	return s.in.Update(ctx, s.name, change)
}

func single[T any](site *bucket, name string) Single[T] { return Single[T]{&Bucket[T]{site}, name} }

// Pause says whether an administrator has stopped Reprise from acting.
type Pause struct {
	Paused bool      `json:"paused"`
	By     string    `json:"by,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

// Lease names the active connector. Its holder shows that it lives by raising Beat.
type Lease struct {
	Holder string `json:"holder"`
	Beat   uint64 `json:"beat"`
}

// Open makes the buckets that do not exist yet.
func Open(ctx context.Context, js jetstream.JetStream, site *catalog.Site) (*Store, error) {
	var jobs, open, nodes, singles, shortages bucket
	for name, b := range map[string]*bucket{"jobs": &jobs, "open": &open, "nodes": &nodes, "site": &singles, "shortages": &shortages} {
		if err := b.open(ctx, js, "reprise_"+name); err != nil {
			return nil, err
		}
	}
	scripts, err := openScripts(ctx, js)
	if err != nil {
		return nil, err
	}
	outbox, err := openOutbox(ctx, js)
	if err != nil {
		return nil, err
	}
	vms, err := openVMs(ctx, js)
	if err != nil {
		return nil, err
	}
	checks, err := openHealth(ctx, js)
	if err != nil {
		return nil, err
	}
	sessions, err := openSessions(ctx, js)
	if err != nil {
		return nil, err
	}
	store := &Store{
		Sessions: sessions,

		Scripts: scripts,
		Outbox:  outbox,

		VMs:   vms,
		Jobs:  Jobs{Bucket[requeue.Job]{&jobs}, &open, site.Charging, new(directory)},
		Nodes: Bucket[requeue.Node]{&nodes},
		Pools: single[requeue.Pools](&singles, "pools"),
		Pause: single[Pause](&singles, "pause"),
		Lease: single[Lease](&singles, "lease"),

		Health:    checks,
		Shortages: Bucket[requeue.History]{&shortages},
	}
	store.Census.of = &store.Jobs
	return store, nil
}
