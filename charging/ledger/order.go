package ledger

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging/project"
)

// Refusal is a request that the ledger will not carry out as it is.
type Refusal struct{ error }

func refusef(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// Action is what an order does with its amount.
type Action string

// The actions.
const (
	Fund       Action = "fund"     // add it to the project's funds, or withdraw it if negative
	SetFunded  Action = "total"    // make it the total that the project has been given, unless it is the last such order again
	SetBalance Action = "balance"  // make it what the project has left, holds aside
	Move       Action = "transfer" // move it to the project To
	GiveBack   Action = "refund"   // have the institution bear that much of what the project paid
)

// Order is a person's instruction to move money.
type Order struct {
	// ID, if given, makes a repeat harmless.
	ID      string        `json:"id,omitempty"`
	Action  Action        `json:"action"`
	Project string        `json:"project"`
	To      string        `json:"to,omitempty"`
	Amount  catalog.Money `json:"amount"`
	// AsOf is the position up to which a balance takes charges into account. Nil is all of them.
	AsOf *uint64 `json:"as_of,omitempty"`
	// Cites is the ID of the charge that a refund is for, if it is for one.
	Cites string `json:"cites,omitempty"`
	Why   string `json:"why"`
}

const maxRemark = 500

// Check says why the order can never be carried out, if it cannot.
func (o Order) Check() error {
	switch {
	case strings.TrimSpace(o.Why) == "":
		return refusef("money moves only with a reason: give --why")
	case len(o.Why) > maxRemark || len(o.Cites) > maxRemark || len(o.ID) > 100:
		return refusef("the reason is over %d bytes, or the reference over 100: shorten it", maxRemark)
	case o.Amount <= 0 && (o.Action == Move || o.Action == GiveBack), o.Amount < 0 && o.Action == SetFunded:
		return refusef("%s will not do for a %s: give an amount above zero", o.Amount, o.Action)
	case o.Action == Move && o.To == o.Project:
		return refusef("a transfer needs two projects: name another")
	}
	return nil
}

// Execute carries out an order, and records who gave it.
func (l *Ledger) Execute(ctx context.Context, o Order, currency, by string, now time.Time) error {
	if err := o.Check(); err != nil {
		return err
	}
	l.ordering.Lock()
	defer l.ordering.Unlock()
	// The ID is a person's text, so it is spelt out for the subject.
	t := Transaction{Version: formatVersion, ID: "order." + hex.EncodeToString([]byte(o.ID)), Posted: now.UTC(), Order: &o}
	if o.ID == "" {
		t.ID += rand.Text()
	}
	earlier, err := l.get(ctx, t.ID)
	taken := &earlier
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		var entry *Entry
		if entry, err = l.entryFor(ctx, o, currency); entry == nil {
			return err
		}
		entry.ID, entry.By, entry.Why, entry.Cites = t.ID+"."+string(entry.Kind), by, o.Why, o.Cites
		t.Entries = []Entry{*entry}
		taken, err = l.create(ctx, t)
	}
	if err == nil && taken != nil && !reflect.DeepEqual(taken.Order, t.Order) {
		return refusef("the reference %q was used for another order: choose a new one", o.ID)
	}
	return err
}

// entryFor gives nil if the order is refused, or if there is nothing to do.
func (l *Ledger) entryFor(ctx context.Context, o Order, currency string) (*Entry, error) {
	var tally Tally
	var from, to project.Project
	var funded, repeat bool
	if err := l.View(ctx, func(b *Books) {
		tally, funded, repeat = b.Tally(o.Project, currency), b.Tally(o.Project, "").HasFunding, b.repeats(o, currency)
		from, to = b.Projects[o.Project], b.Projects[o.To]
	}); err != nil {
		return nil, err
	}
	if from.Name == "" {
		return nil, unknownProject(o.Project)
	}
	account := func(kind AccountKind, name string) Account { return Account{kind, name, currency} }
	funds, amount := account(ProjectFunds, o.Project), o.Amount
	switch o.Action {
	case Move:
		if to.Name == "" {
			return nil, unknownProject(o.To)
		} else if amount > tally.Free() {
			return nil, refusef("project %s has %s %s free: transfer no more than that", o.Project, tally.Free(), currency)
		}
		return &Entry{Kind: Transfer, Postings: move(amount, funds, account(ProjectFunds, o.To))}, nil
	case GiveBack:
		member, err := l.refundable(ctx, o, currency)
		if err != nil {
			return nil, err
		} else if amount > tally.Paid {
			return nil, refusef("project %s has paid %s %s: refund no more than that", o.Project, tally.Paid, currency)
		}
		return &Entry{Kind: Refund, Member: member, CostCode: from.CostCode, Postings: move(amount, account(Subsidy, o.Project), funds)}, nil
	case Fund:
		if amount < 0 && -amount > tally.Free() {
			return nil, refusef("project %s has %s %s free: withdraw no more than that", o.Project, tally.Free(), currency)
		}
	case SetFunded, SetBalance:
		var err error
		if amount, err = l.Difference(ctx, o, currency); err != nil {
			return nil, err
		}
	default:
		return nil, refusef("%.20q is not an order: use fund, total, balance, transfer or refund", o.Action)
	}
	if limit := 1_000_000_000_000 * catalog.Unit; max(amount, -amount, tally.Funded+amount) > limit {
		return nil, refusef("that would give project %s over %s: check the amount", o.Project, limit)
	}
	// A new total is recorded even if it moves nothing, so that its repeat is known.
	if amount == 0 && funded && (o.Action != SetFunded || repeat) {
		return nil, nil
	}
	return &Entry{Kind: Funding, Postings: move(amount, account(Outside, o.Project), funds)}, nil
}

// Difference is what an order to set a total or a balance would add to the project's funds now.
func (l *Ledger) Difference(ctx context.Context, o Order, currency string) (catalog.Money, error) {
	var tally Tally
	var position uint64
	var repeat bool
	err := l.View(ctx, func(b *Books) {
		tally, position, repeat = b.Tally(o.Project, currency), b.Position, b.repeats(o, currency)
	})
	if err != nil || repeat {
		return 0, err
	} else if o.Action == SetFunded {
		return o.Amount - tally.Funded, nil
	}
	unseen, err := l.paidBetween(ctx, Account{ProjectFunds, o.Project, currency}, o.AsOf, position)
	return o.Amount - unseen - tally.Funded + tally.Paid, err
}

// repeats reports whether the order states the same total as the last did. It must not undo what was moved since.
func (b *Books) repeats(o Order, currency string) bool {
	last, stated := b.Stated[Scope{Project: o.Project, Currency: currency}]
	return o.Action == SetFunded && stated && last == o.Amount
}

func unknownProject(name string) error {
	return refusef("there is no project %.70q: `reprise project list` shows them, and `reprise project add` makes one", name)
}

// paidBetween is what charges and refunds took from the account after one position and up to another.
func (l *Ledger) paidBetween(ctx context.Context, funds Account, after *uint64, until uint64) (paid catalog.Money, err error) {
	if after == nil {
		return 0, nil
	} else if *after > until {
		return 0, refusef("position %d is past the ledger's end at %d: give the last one taken from `reprise ledger charges`", *after, until)
	}
	err = l.scan(ctx, *after, func(t Transaction) bool {
		for _, e := range t.Entries {
			for _, p := range e.Postings {
				if t.Position <= until && p.Account == funds && (e.Settlement != nil || e.Kind == Refund) {
					paid -= p.Amount
				}
			}
		}
		return t.Position < until
	})
	return paid, err
}

// SaveProject makes or changes a project. It calls change again if somebody else got in first.
// A project that does not exist yet is passed with no name.
func (l *Ledger) SaveProject(ctx context.Context, name, by string, now time.Time, change func(*project.Project) error) error {
	if err := project.CheckName(name); err != nil {
		return Refusal{err}
	}
	for {
		var old project.Project
		var version int
		if err := l.View(ctx, func(b *Books) { old, version = b.Projects[name], b.Versions[name] }); err != nil {
			return err
		}
		changed := old
		if err := change(&changed); err != nil {
			return err
		}
		if changed.Name = name; reflect.DeepEqual(changed, old) {
			return nil
		}
		id := fmt.Sprintf("project.%s.%d", strings.ReplaceAll(name, ".", "+"), version+1)
		taken, err := l.create(ctx, Transaction{Version: formatVersion, ID: id, Posted: now.UTC(), Project: &changed, By: by})
		if taken == nil {
			return err
		}
	}
}
