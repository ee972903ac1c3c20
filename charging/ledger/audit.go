package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
)

// Audit is the result of rebuilding the books from every entry.
type Audit struct {
	Transactions uint64 `json:"transactions"`
	Entries      int    `json:"entries"`
	// Attempts counts those with a standing charge, and Holds the holds that stand.
	Attempts int       `json:"attempts"`
	Holds    int       `json:"holds"`
	Balances []Posting `json:"balances"`
	Faults   []string  `json:"faults"`
}

const maxFaults = 100

type attemptID struct {
	job    string
	number int
}

type auditor struct {
	Audit
	seed maphash.Seed
	// charges and holds keep a digest of each entry that stands: its ID and postings.
	charges map[attemptID]uint64
	holds   map[string]uint64
}

// Verify reads the whole ledger, and checks it against itself and against the books in use.
func (l *Ledger) Verify(ctx context.Context) (Audit, error) {
	var inUse Books
	if err := l.View(ctx, func(b *Books) {
		inUse = Books{Position: b.Position, Balances: maps.Clone(b.Balances), Tallies: maps.Clone(b.Tallies), Holds: maps.Clone(b.Holds)}
	}); err != nil {
		return Audit{}, err
	}
	a := auditor{Audit{Faults: []string{}}, maphash.MakeSeed(), map[attemptID]uint64{}, map[string]uint64{}}
	books := NewBooks()
	for t, err := range l.Transactions(ctx, 0) {
		if err == nil && t.Position > inUse.Position {
			break
		}
		if err == nil {
			err = books.Apply(t)
		}
		if err != nil {
			return Audit{}, err
		}
		for _, e := range t.Entries {
			if fault := a.examine(t.Job, e); fault != "" && len(a.Faults) < maxFaults {
				a.Faults = append(a.Faults, fmt.Sprintf("position %d: entry %s %s", t.Position, e.ID, fault))
			}
		}
	}
	if !maps.Equal(books.Balances, inUse.Balances) || !maps.Equal(books.Tallies, inUse.Tallies) || !maps.Equal(books.Holds, inUse.Holds) {
		a.Faults = append(a.Faults, "the balances in use differ from the entries: delete the object store "+summaryBucket+", and restart Reprise")
	}
	a.Transactions, a.Attempts, a.Holds, a.Balances = books.Position, len(a.charges), len(a.holds), books.Balances.sorted()
	return a.Audit, nil
}

func (a *auditor) examine(job string, e Entry) (fault string) {
	a.Entries++
	switch e.Kind {
	case Charge:
		s := e.Settlement
		if !slices.Equal(e.Postings, s.entry("").Postings) {
			return "does not post its charge to its payer"
		}
		if ran := s.Usage.Ended.Sub(s.Usage.Started); s.Charge.Cost != 0 && s.Charge.Cost != charging.Cost(s.Usage.Rates, ran) {
			return "is not the cost of its times and rates"
		}
		return stand(a.charges, attemptID{s.Job, s.Attempt}, a.digest(e.ID, e, 1), "charges an attempt twice")
	case Reversal:
		return undo(a.charges, attemptID{e.Settlement.Job, e.Settlement.Attempt}, a.digest(e.Cites, e, -1))
	case Hold:
		return stand(a.holds, job, a.digest(e.ID, e, 1), "holds twice for one job")
	case Release:
		return undo(a.holds, job, a.digest(e.Cites, e, -1))
	}
	return ""
}

func (a *auditor) digest(id string, e Entry, sign catalog.Money) uint64 {
	var hash maphash.Hash
	hash.SetSeed(a.seed)
	maphash.WriteComparable(&hash, id)
	for _, p := range e.Postings {
		maphash.WriteComparable(&hash, Posting{p.Account, sign * p.Amount})
	}
	return hash.Sum64()
}

func stand[K comparable](standing map[K]uint64, key K, digest uint64, twice string) string {
	if _, taken := standing[key]; taken {
		return twice
	}
	standing[key] = digest
	return ""
}

func undo[K comparable](standing map[K]uint64, key K, digest uint64) string {
	if standing[key] != digest {
		return "is not the opposite of a standing entry"
	}
	delete(standing, key)
	return ""
}

// Stored is a transaction as a line of a backup.
type Stored struct {
	Position    uint64          `json:"position"`
	Transaction json.RawMessage `json:"transaction"`
}

// Stored gives the transaction byte for byte as it was written, with any fields of a later release.
func (t Transaction) Stored() Stored { return Stored{t.Position, t.raw} }

var transactionID = regexp.MustCompile(`^[A-Za-z0-9_+-]+(\.[A-Za-z0-9_+-]+)*$`)

// Restore puts a transaction of a backup at its old position, and reports whether it was missing.
// It refuses a ledger that has gone another way, so a restore can be repeated but never mixes two.
func (l *Ledger) Restore(ctx context.Context, s Stored) (bool, error) {
	t, err := decode(s.Position, s.Transaction)
	if err != nil || s.Position == 0 || !transactionID.MatchString(t.ID) {
		return false, refusef("position %d of the backup is damaged, or is of a later release: use another backup", s.Position)
	}
	_, err = l.js.Publish(ctx, subjectPrefix+t.ID, s.Transaction, jetstream.WithExpectLastSequence(s.Position-1))
	if !isConflict(err) {
		return err == nil, err
	}
	there, err := l.at(ctx, s.Position)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return false, refusef("the backup lacks what comes before position %d: import the earlier part first", s.Position)
	}
	if there.raw, t.raw = nil, nil; err == nil && !reflect.DeepEqual(there, t) {
		return false, refusef("the ledger has something else at position %d: import into an empty one, served with --scheduler none", s.Position)
	}
	return false, err
}
