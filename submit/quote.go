package submit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
	"github.com/reprise/reprise/charging/project"
	"github.com/reprise/reprise/requeue"
)

// Order is what a job asks for, as far as its price depends on it.
type Order struct {
	// Partition may list several, with commas.
	Partition string          `json:"partition"`
	Account   string          `json:"account,omitempty"`
	Needs     catalog.Needs   `json:"needs"`
	Options   requeue.Options `json:"options,omitzero"`
	// Tasks is the size of an array.
	Tasks int `json:"tasks,omitempty"`
}

// Price is the cost of running every task to its time limit, on whole nodes of one partition.
type Price struct {
	Partition string           `json:"partition"`
	Nodes     int              `json:"nodes"`
	Time      catalog.Duration `json:"time"`
	Cost      catalog.Money    `json:"cost"`
	// Provisional marks a built-in price.
	Provisional bool `json:"provisional,omitempty"`
}

// Quote is what a job could cost, and whether its project can pay.
type Quote struct {
	// Price is that of the dearest partition named. It is zero if the site prices none of them.
	Price
	// Worst is that of the dearest to which the job may be moved, and MaxCost the owner's bound on all attempts.
	Worst    Price         `json:"worst_case,omitzero"`
	MaxCost  catalog.Money `json:"max_cost,omitempty"`
	Tasks    int           `json:"tasks"`
	Currency string        `json:"currency"`
	// Free is what the owner may still spend. It is absent if the project has no budget.
	Free *catalog.Money `json:"free,omitempty"`
	// Refusal says why the job would not be admitted, and what would be.
	Refusal string `json:"refusal,omitempty"`
	// Warning is for a job that would be admitted, but perhaps not as its owner means.
	Warning string `json:"warning,omitempty"`
}

// Quote prices an order for the user. It refuses only what the finance check is sure to.
func (o Order) Quote(site *catalog.Site, user string, funds requeue.Funds, now time.Time) Quote {
	q := Quote{Tasks: max(1, o.Tasks), Currency: site.Currency, MaxCost: o.Options.MaxCost}
	var least Price // of one task on its fewest nodes
	for name := range strings.SplitSeq(o.Partition, ",") {
		home, err := site.Partition(name)
		if err != nil {
			continue
		}
		q.Price = dearer(q.Price, o.price(site, home, max(o.Needs.Nodes, o.Needs.MaxNodes), q.Tasks, now))
		least = dearer(least, o.price(site, home, o.Needs.Nodes, 1, now))
		for _, p := range o.reach(site, home, funds.Project, now) {
			q.Worst = dearer(q.Worst, o.price(site, p, max(o.Needs.Nodes, o.Needs.MaxNodes), q.Tasks, now))
		}
	}
	q.Worst = dearer(q.Price, q.Worst)
	if !funds.Budgeted {
		return q
	}
	// Whoever is no member learns nothing of the balance.
	if barred := o.barred(funds.Project, user, now); barred != "" {
		q.Refusal = barred + ": change the job, or ask the project's administrator"
		return q
	}
	q.Free = new(funds.Spendable())
	// With no time limit, the scheduler may know of a shorter default.
	if free := *q.Free; o.Needs.TimeLimit > 0 && least.Cost > free {
		mend := "ask the project's administrator for funds"
		if minutes := int(float64(free) / float64(least.Cost) * o.Needs.TimeLimit.Minutes()); minutes > 0 {
			mend = fmt.Sprintf("--time=%d:%02d:00 would fit, or %s", minutes/60, minutes%60, mend)
		}
		q.Refusal = fmt.Sprintf("the job could cost %s %s, and you have %s free in project %s: %s", least.Cost, q.Currency, max(0, free), funds.Project.Name, mend)
	}
	return q
}

// Stray notes that the job's account is no project.
func (q *Quote) Stray(site *catalog.Site, account string) {
	const mend = ": give --account one from `reprise project list`"
	if site.Charging.RequireProject {
		q.Refusal = fmt.Sprintf("there is no project %.70q", account) + mend
	} else {
		q.Warning = fmt.Sprintf("there is no project %.70q, so no funds were checked", account) + mend
	}
}

func dearer(a, b Price) Price {
	if b.Cost > a.Cost {
		return b
	}
	return a
}

func (o Order) price(site *catalog.Site, p catalog.Partition, nodes, tasks int, now time.Time) Price {
	limit := cmp.Or(catalog.Duration(o.Needs.TimeLimit), p.MaxTime, site.Charging.DefaultTimeLimit)
	nodes = max(1, nodes)
	rate := charging.RateAt(site, p, nodes*tasks, now)
	return Price{p.Name, nodes, limit, charging.Cost([]charging.Rate{rate}, time.Duration(limit)), rate.Provisional}
}

// reach lists the partitions to which the job's options and its project let it be moved.
func (o Order) reach(site *catalog.Site, home catalog.Partition, p project.Project, now time.Time) []catalog.Partition {
	job := requeue.Job{Submission: requeue.Submission{Needs: o.Needs, Options: o.Options}}
	job.Attempt(1).Partition = home.Name
	job.Submission.Options.MaxCost = 0 // it is shown beside the worst case
	return job.Reach(requeue.World{Site: site, Funds: requeue.Funds{Project: p}, Now: now})
}

func (o Order) barred(p project.Project, user string, now time.Time) string {
	partitions := strings.FieldsFunc(o.Partition, func(c rune) bool { return c == ',' })
	switch banned := slices.IndexFunc(partitions, func(name string) bool { return !p.MayUse(name) }); {
	case p.Bars(user, now) != "":
		return p.Bars(user, now)
	case banned >= 0:
		return fmt.Sprintf("project %s may use only %s", p.Name, strings.Join(p.Partitions, ", "))
	case p.MaxNodes > 0 && o.Needs.Nodes > p.MaxNodes:
		return fmt.Sprintf("project %s allows %d nodes a job", p.Name, p.MaxNodes)
	case p.MaxTime > 0 && o.Needs.TimeLimit > time.Duration(p.MaxTime):
		return fmt.Sprintf("project %s allows a time limit of %s", p.Name, requeue.Span(time.Duration(p.MaxTime)))
	}
	return ""
}
