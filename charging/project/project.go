// Package project describes a project: who may use it, who runs it, and its restrictions.
// It does no I/O beyond reading and writing CSV; the ledger stores projects.
package project

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/catalog"
)

// Paygo is a project's word on moving its jobs to pay-as-you-go nodes.
type Paygo string

// With neither of these, each job needs its owner's consent.
const (
	PaygoAuto  Paygo = "auto"
	PaygoNever Paygo = "never"
)

// Project is an account of the scheduler's. An empty list or a zero limit restricts nothing.
type Project struct {
	Name     string `json:"name"`
	CostCode string `json:"cost_code,omitempty"`
	// Admins are its allocation administrators. They count as members.
	Admins      []string         `json:"admins,omitempty"`
	Members     []string         `json:"members,omitempty"`
	Partitions  []string         `json:"partitions,omitempty"`
	MaxNodes    int              `json:"max_nodes,omitempty"`
	MaxTime     catalog.Duration `json:"max_time,omitempty"`
	MemberLimit catalog.Money    `json:"member_limit,omitempty"`
	// Start and End are its first and last days, in UTC.
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
	Paygo Paygo     `json:"paygo,omitempty"`
	// SubsidyCap replaces the site's cap for this project.
	SubsidyCap catalog.Money `json:"subsidy_cap,omitempty"`
	// RecordOnly lifts the budget of a project that has been funded.
	RecordOnly bool `json:"record_only,omitempty"`
}

var plainName = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]{0,63}$`)

// Name gives the project that a scheduler's account stands for. Slurm ignores letter case in accounts.
func Name(account string) string { return strings.ToLower(account) }

// CheckName says why no project can have the name, if none can.
func CheckName(name string) error {
	if !plainName.MatchString(name) {
		return fmt.Errorf("%.70q is not a project's name: use up to 64 letters, digits and _ . -", name)
	}
	return nil
}

// Lists reports whether the user is named as a member or an administrator.
func (p Project) Lists(user string) bool {
	return slices.Contains(p.Members, user) || slices.Contains(p.Admins, user)
}

// Expires is the first moment after its last day, or zero.
func (p Project) Expires() time.Time {
	if p.End.IsZero() {
		return p.End
	}
	return p.End.AddDate(0, 0, 1)
}

// Bars says why the user may start no job at that moment, or nothing.
func (p Project) Bars(user string, now time.Time) string {
	switch {
	case len(p.Members) > 0 && !p.Lists(user):
		return fmt.Sprintf("%s is not a member of project %s", user, p.Name)
	case now.Before(p.Start):
		return fmt.Sprintf("project %s starts on %s", p.Name, p.Start.Format(time.DateOnly))
	case !p.End.IsZero() && !now.Before(p.Expires()):
		return fmt.Sprintf("project %s ended on %s", p.Name, p.End.Format(time.DateOnly))
	}
	return ""
}

// MayUse reports whether its jobs may run in the partition.
func (p Project) MayUse(partition string) bool {
	return len(p.Partitions) == 0 || slices.Contains(p.Partitions, partition)
}
