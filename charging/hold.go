package charging

import "github.com/reprise/reprise/catalog"

// Hold sets aside the most that one attempt can cost.
type Hold struct {
	Attempt  int           `json:"attempt"`
	Project  string        `json:"project"`
	Member   string        `json:"member"`
	Currency string        `json:"currency"`
	Amount   catalog.Money `json:"amount"`
	// Started means that the attempt has its nodes, so the hold stands whatever the limits.
	Started bool `json:"started,omitempty"`
	// Unbudgeted means that no money moves: the hold only counts towards ArrayCap.
	Unbudgeted bool `json:"unbudgeted,omitempty"`
	// Array names the job's array. Its tasks together may commit ArrayCap, and
	// Width of them may hold at once. Zero is no limit.
	Array    string        `json:"array,omitempty"`
	ArrayCap catalog.Money `json:"array_cap,omitempty"`
	Width    int           `json:"width,omitempty"`
}

// Same reports whether the holds set aside the same money for the same attempt. Either may be nil.
func (h *Hold) Same(other *Hold) bool {
	if h == nil || other == nil {
		return h == other
	}
	a, b := *h, *other
	a.Started, a.ArrayCap, a.Width = b.Started, b.ArrayCap, b.Width
	return a == b
}

// Room is what the books leave for one job, were it to hold nothing.
type Room struct {
	// Budgeted is false of a project whose jobs are only recorded.
	Budgeted bool
	Free     catalog.Money
	// Member is what the job's owner has spent and holds, against MemberLimit if that is not zero.
	Member, MemberLimit catalog.Money
	// Array is what the job's array has spent and holds, and Tasks how many of its tasks hold.
	Array catalog.Money
	Tasks int
}

// Spendable is the most that a budget lets the job's owner hold.
func (r Room) Spendable() catalog.Money {
	if r.MemberLimit > 0 {
		return min(r.Free, r.MemberLimit-r.Member)
	}
	return r.Free
}

// Admits reports whether the hold is within every limit.
func (r Room) Admits(h Hold) bool {
	return h.Started || (h.Unbudgeted || h.Amount <= r.Spendable()) &&
		(h.ArrayCap == 0 || r.Array == 0 || r.Array+h.Amount <= h.ArrayCap) &&
		(h.Width == 0 || r.Tasks < h.Width)
}

// Terms are the settings under which an attempt ran. Later changes to them do not reach it.
type Terms struct {
	Project   string           `json:"project"`
	Currency  string           `json:"currency"`
	FreeUnder catalog.Duration `json:"free_under"`
	Caps      Caps             `json:"caps,omitzero"`
}

// Caps limit what the institution pays in all for one job and for one project. Zero is no limit.
type Caps struct {
	Job     catalog.Money `json:"job,omitempty"`
	Project catalog.Money `json:"project,omitempty"`
}

// Capped is the charge as it is when the subsidy has no room for it.
func (c Charge) Capped() Charge {
	if c.Payer == Institution && c.Cost > 0 {
		c.Payer, c.Rule = Project, RuleCapped
	}
	return c
}
