package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
)

// jobBooks is what one job's transactions come to.
type jobBooks struct {
	key      string
	steps    int
	revision uint64
	entries  []Entry
	// charges has the entry that is not reversed for each attempt, and hold the one that is not released.
	charges map[int]Entry
	hold    *Entry
}

// JobEntries returns a job's entries, oldest first. Its cost follows that job, not the ledger's length.
func (l *Ledger) JobEntries(ctx context.Context, job string) ([]Entry, error) {
	books, err := l.readJob(ctx, job)
	return books.entries, err
}

// JobCharges returns the standing charge for each settled attempt of a job, by attempt.
func (l *Ledger) JobCharges(ctx context.Context, job string) (charges []Settlement, err error) {
	books, err := l.readJob(ctx, job)
	for _, attempt := range slices.Sorted(maps.Keys(books.charges)) {
		charges = append(charges, *books.charges[attempt].Settlement)
	}
	return charges, err
}

func (l *Ledger) readJob(ctx context.Context, key string) (jobBooks, error) {
	if !jobKey.MatchString(key) {
		return jobBooks{}, errJobKey
	}
	for job := (jobBooks{key: key, charges: map[int]Entry{}}); ; {
		t, err := l.get(ctx, job.nextID())
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return job, nil
		} else if err != nil {
			return jobBooks{}, fmt.Errorf("read the entries of job %.60q: %w", key, err)
		}
		job.apply(t)
	}
}

func (j *jobBooks) nextID() string { return fmt.Sprintf("job.%s.%d", j.key, j.steps+1) }

func (j *jobBooks) apply(t Transaction) {
	j.steps, j.revision = j.steps+1, max(j.revision, t.Revision)
	j.entries = append(j.entries, t.Entries...)
	for _, e := range t.Entries {
		switch e.Kind {
		case Charge:
			j.charges[e.Settlement.Attempt] = e
		case Hold:
			j.hold = &e
		case Release:
			j.hold = nil
		}
	}
}

func (j *jobBooks) receipt(wrote bool) Receipt {
	receipt := Receipt{Revision: j.revision, Charges: map[int]Settlement{}, Wrote: wrote}
	for attempt, e := range j.charges {
		receipt.Charges[attempt] = *e.Settlement
	}
	if j.hold != nil {
		receipt.Hold = j.hold.Hold
	}
	return receipt
}

// next is the transaction that would bring the job into line with the bill.
func (j *jobBooks) next(bill Bill, books *Books) Transaction {
	t := Transaction{Version: formatVersion, ID: j.nextID(), Job: j.key, Revision: bill.Revision}
	t.Entries = j.nextCharges(t.ID, bill.Charges, books)
	for i := range t.Entries {
		t.Entries[i].By, t.Entries[i].Why = bill.By, bill.Why
	}

	standing := j.hold != nil && !books.Void[j.hold.ID]
	if standing && j.hold.Hold.Same(bill.Hold) {
		return t
	}
	// This look only saves a write: it is the hold's place in the ledger that decides.
	fits := bill.Hold != nil && books.Room(j.key, scopeOf(*bill.Hold)).Admits(*bill.Hold)
	if standing && !fits && bill.Hold != nil && bill.Hold.Attempt == j.hold.Hold.Attempt {
		return t // a job that cannot raise its hold keeps the one it has
	}
	if j.hold != nil {
		t.Entries = slices.Insert(t.Entries, 0, j.hold.undone(t.ID+".release", Release))
	}
	if fits {
		t.Entries = append(t.Entries, holdEntry(t.ID+".hold", *bill.Hold))
	}
	return t
}

func (j *jobBooks) nextCharges(id string, due []Settlement, books *Books) (entries []Entry) {
	var subsidy catalog.Money
	for _, e := range j.charges {
		subsidy += e.Settlement.subsidy()
	}
	for _, s := range due {
		full := false
		if old, charged := j.charges[s.Attempt]; charged {
			was := *old.Settlement
			same := was.sameAs(s) || was.sameAs(s.capped())
			// A record rebuilt from less evidence must not wipe out a charge.
			poorer := s.Charge.Flag != "" && was.Charge.Cost > 0
			if poorer || same && !books.Void[old.ID] {
				continue
			}
			entries = append(entries, old.undone(fmt.Sprintf("%s.reversal.%d", id, s.Attempt), Reversal))
			subsidy, full = subsidy-was.subsidy(), same
		} else {
			full = s.exceeds(s.Caps.Project, books.Tally(s.Project, s.Currency).Subsidy)
		}
		if full || s.exceeds(s.Caps.Job, subsidy) {
			s = s.capped()
		}
		subsidy += s.subsidy()
		charge := s.entry(fmt.Sprintf("%s.charge.%d", id, s.Attempt))
		charge.CostCode, charge.Cites = books.Projects[s.Project].CostCode, j.charges[s.Attempt].ID
		entries = append(append(entries, charge), carryRefund(j.charges[s.Attempt], charge, books)...)
	}
	return entries
}

func (s Settlement) subsidy() catalog.Money {
	if s.Charge.Payer == charging.Institution {
		return s.Charge.Cost
	}
	return 0
}

func (s Settlement) entry(id string) Entry {
	payer := ProjectFunds
	if s.Charge.Payer == charging.Institution {
		payer = Subsidy
	}
	return Entry{ID: id, Kind: Charge, Settlement: &s,
		Postings: move(s.Charge.Cost, Account{payer, s.Project, s.Currency}, Account{Spent, s.Project, s.Currency})}
}

func holdEntry(id string, h charging.Hold) Entry {
	e := Entry{ID: id, Kind: Hold, Hold: &h}
	if !h.Unbudgeted {
		e.Postings = move(h.Amount, Account{ProjectFunds, h.Project, h.Currency}, Account{Held, h.Project, h.Currency})
	}
	return e
}
