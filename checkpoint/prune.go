package checkpoint

import (
	"context"
	"errors"
	"time"
)

// The defaults of retention.
const (
	DefaultKeep = 3
	// FinishedFor is how long the checkpoints of a program that succeeded are kept.
	FinishedFor = 7 * 24 * time.Hour
	// UnfinishedFor is how long any other series is kept after its last sign of life.
	UnfinishedFor = 45 * 24 * time.Hour
	// abandonedAfter is when a restore or an upload that has not ended is taken to be dead.
	abandonedAfter = 24 * time.Hour
)

// Pruned counts what pruning removed.
type Pruned struct {
	Checkpoints int   `json:"checkpoints"`
	Bytes       int64 `json:"bytes"`
}

// Prune removes all but the newest good checkpoints, and all data that nothing needs.
// It is safe beside a writer or a restore. A private series that has expired goes altogether.
func (s Series) Prune(ctx context.Context, keep int, now time.Time) (Pruned, error) {
	l, err := s.list(ctx)
	if err != nil {
		return Pruned{}, err
	}
	claim, err := s.lastClaim(ctx, l)
	if err != nil {
		return Pruned{}, err
	}
	if claim.Private && l.expired(now) {
		return s.remove(ctx, l)
	}
	// The newest writer may be uploading whatever is newer than its last manifest.
	settled := ID{Epoch: l.epoch()}
	if all := l.of(kindManifest); len(all) > 0 && all[0].id.Epoch == l.epoch() {
		settled = all[0].id
	}
	if now.Sub(l.touched()) > abandonedAfter && len(l) > 0 {
		settled = l[0].id
	}
	return s.prune(ctx, l, retention{keep: keep, since: claim.Since, settled: settled, now: now})
}

// Tidy prunes the writer's series, its own failed uploads included.
func (w *Writer) Tidy(ctx context.Context) (Pruned, error) {
	l, err := w.listUnfenced(ctx)
	if err != nil {
		return Pruned{}, err
	}
	return w.prune(ctx, l, retention{keep: w.Keep, since: w.claim.Since, settled: w.last, now: time.Now(), parent: w.parent})
}

func (l listing) expired(now time.Time) bool {
	idle := now.Sub(l.touched())
	return idle > UnfinishedFor || idle > FinishedFor && l.has(ID{Epoch: l.epoch()}, kindFinished)
}

type retention struct {
	keep, since int
	// settled is the newest save that is known to be over.
	settled ID
	now     time.Time
	// parent is what the writer builds on, if it is the one who prunes.
	parent *manifest
}

func (s Series) prune(ctx context.Context, l listing, r retention) (Pruned, error) {
	live := l.where(func(o object) bool { return o.kind != kindPin || r.now.Sub(o.Modified) < abandonedAfter })
	kept, needed := map[ID]bool{}, map[string]bool{}
	good, strangers := 0, 0
	for _, o := range l.of(kindManifest) {
		stranger := o.id.Epoch < r.since
		isParent := r.parent != nil && r.parent.ID == o.id
		// An earlier submission under this name keeps its last good checkpoint for its full term.
		wanted := !stranger && good < max(r.keep, 1) || stranger && strangers == 0 && r.now.Sub(o.Modified) < UnfinishedFor
		if !wanted && !isParent && !live.has(o.id, kindPin) {
			continue
		}
		m, err := r.parent, error(nil)
		if !isParent {
			if m, err = s.readHeader(ctx, l, o); err != nil && !errors.Is(err, ErrDamaged) {
				return Pruned{}, err
			}
		}
		switch {
		case err != nil || l.problem(o.id) != "":
		case stranger:
			strangers++
		default:
			good++
		}
		kept[o.id] = true
		for _, p := range m.Packs {
			needed[s.prefix()+p.Key] = true
		}
	}
	return s.remove(ctx, l.where(func(o object) bool {
		switch o.kind {
		case kindManifest, kindDamaged, kindRejected:
			return !kept[o.id]
		case kindPack:
			return !needed[o.Key] && o.id.compare(r.settled) <= 0
		case kindDraft:
			return o.id.Epoch < r.settled.Epoch || o.id.Sequence > 0 && o.id.compare(r.settled) <= 0
		case kindPin:
			return r.now.Sub(o.Modified) >= abandonedAfter
		case kindClaim, kindFinished, kindVote:
			return o.id.Epoch < l.epoch()
		}
		return false // a later release's
	}))
}

// remove deletes manifests before anything else, so that none is left without its data.
func (s Series) remove(ctx context.Context, doomed listing) (Pruned, error) {
	manifests := doomed.of(kindManifest)
	pruned := Pruned{Checkpoints: len(manifests)}
	for _, o := range doomed {
		pruned.Bytes += o.Size
	}
	for _, group := range []listing{manifests, doomed.where(func(o object) bool { return o.kind != kindManifest })} {
		if err := inParallel(ctx, len(group), func(i int) error { return s.Store.Delete(ctx, group[i].Key) }); err != nil {
			return Pruned{}, err
		}
	}
	return pruned, nil
}

// Erase removes the whole series.
func (s Series) Erase(ctx context.Context) (Pruned, error) {
	l, err := s.list(ctx)
	if err != nil {
		return Pruned{}, err
	}
	return s.remove(ctx, l)
}
