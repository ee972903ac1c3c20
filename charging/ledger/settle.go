package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"time"

	"github.com/reprise/reprise/charging"
)

// ErrConflict means that one revision of a job gave two different settlements.
// The first stands until a later revision is settled.
var ErrConflict = errors.New("the same revision was settled differently: check that every host has the same site file")

// Settlement is the charge for one attempt, with the evidence for it.
type Settlement struct {
	// Job is the job's key: letters, digits, _ and -. Unlike JobID, the scheduler's, it is never reused.
	Job      string          `json:"job"`
	JobID    string          `json:"job_id"`
	Attempt  int             `json:"attempt"`
	Owner    string          `json:"owner"`
	Project  string          `json:"project"`
	Currency string          `json:"currency"`
	Usage    charging.Usage  `json:"usage"`
	Charge   charging.Charge `json:"charge"`
	// Revision is that of the job record which the settlement was derived from.
	Revision uint64 `json:"revision"`
}

// Settle makes s the standing charge for its attempt, and reports whether it posted entries.
// A repeat or a lower revision changes nothing. A higher revision that differs reverses
// the standing charge and posts the new one in a single write.
//
// After an error the write may or may not have landed: call Settle again.
func (l *Ledger) Settle(ctx context.Context, s Settlement) (posted bool, err error) {
	select {
	case l.inFlight <- struct{}{}:
		defer func() { <-l.inFlight }()
		posted, err = l.settle(ctx, s)
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return false, fmt.Errorf("settle attempt %d of job %.60q: %w", s.Attempt, s.Job, err)
	}
	return posted, nil
}

// settle writes first and reads only when refused, so a new charge is one round trip.
// An attempt's transactions are numbered without gaps: to write the next, a writer must have read them all.
func (l *Ledger) settle(ctx context.Context, s Settlement) (bool, error) {
	s, err := s.asStored()
	if err != nil {
		return false, err
	}
	var books attemptBooks
	for step := 1; ; step++ {
		same := books.charge != nil && s.sameAs(*books.charge.Settlement)
		if books.charge != nil && s.Revision <= books.revision {
			if s.Revision == books.revision && !same {
				return false, ErrConflict
			}
			return false, nil
		}
		next := Transaction{
			Version: formatVersion, ID: fmt.Sprintf("job.%s.%d.%d", s.Job, s.Attempt, step),
			Posted: time.Now().UTC(), Revision: s.Revision,
		}
		// An unchanged charge still records its revision, or a late one in between would displace it.
		if !same {
			if books.charge != nil {
				next.Entries = append(next.Entries, books.charge.reversed(next.ID+".reversal"))
			}
			next.Entries = append(next.Entries, s.entry(next.ID+".charge"))
		}
		taken, err := l.create(ctx, next)
		if err != nil || taken == nil {
			return !same, err
		}
		books.apply(*taken)
	}
}

// attemptBooks is what one attempt's transactions come to.
type attemptBooks struct {
	charge   *Entry // the one not reversed
	revision uint64
}

func (b *attemptBooks) apply(t Transaction) {
	b.revision = max(b.revision, t.Revision)
	for _, e := range t.Entries {
		if e.Kind == Charge {
			b.charge = &e
		}
	}
}

func (s Settlement) entry(id string) Entry {
	payer := ProjectFunds
	if s.Charge.Payer == charging.Institution {
		payer = Subsidy
	}
	return Entry{ID: id, Kind: Charge, Settlement: &s, Postings: []Posting{
		{Account{payer, s.Project, s.Currency}, -s.Charge.Cost},
		{Account{Spent, s.Project, s.Currency}, s.Charge.Cost},
	}}
}

var jobKey = regexp.MustCompile(`^[A-Za-z0-9_-]{1,200}$`)

var errJobKey = errors.New("a job's key is 1 to 200 letters, digits, _ and -")

// asStored checks s and returns it as it will read back, so that a repeat compares equal.
func (s Settlement) asStored() (stored Settlement, err error) {
	switch {
	case !jobKey.MatchString(s.Job):
		return s, errJobKey
	case s.Attempt < 0:
		return s, errors.New("the attempt number is negative")
	case s.Currency == "":
		return s, errors.New("the currency is missing")
	case s.Charge.Payer != charging.Project && s.Charge.Payer != charging.Institution:
		return s, fmt.Errorf("%.20q is not a payer", s.Charge.Payer)
	case s.Charge.Cost < 0:
		return s, errors.New("the cost is negative")
	}
	s.Usage.Started, s.Usage.Ended = s.Usage.Started.UTC(), s.Usage.Ended.UTC()
	data, err := json.Marshal(s)
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	return stored, err
}

func (s Settlement) sameAs(other Settlement) bool {
	s.Revision = other.Revision
	return reflect.DeepEqual(s, other)
}
