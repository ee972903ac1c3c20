package requeue

import (
	"fmt"
	"slices"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
)

// Funds is what a decision needs to know about money beyond the job's own record.
type Funds struct {
	// Siblings is what the other tasks of the job's array have committed.
	Siblings catalog.Money
}

// outOfFunds says why money stops the job from running at all, and how to go on.
func (d decision) outOfFunds(hasRun bool) string {
	if limit := d.options.MaxCost; limit > 0 && hasRun && d.spent() >= limit {
		return fmt.Sprintf("waits because %s of its --max-cost of %s is spent or committed; to go on: reprise set %s --max-cost=AMOUNT",
			d.spent(), limit, d.job.Key.ID())
	}
	return ""
}

// tooDear says why money forbids a move from the job's own partition, and what would allow it.
func (d decision) tooDear(home, to catalog.Partition) string {
	set := "reprise set " + d.job.Key.ID()
	consent := d.options.Paygo == PaygoAuto || !d.options.FinishBy.IsZero()
	worst := d.spent() + d.job.worstCase(d.Site, to, d.Now)
	switch {
	case !consent && to.Tier != home.Tier:
		return "paygo needs consent; to give it: " + set + " --paygo=auto"
	case !consent && len(d.options.Fallback) == 0 && d.dearer(to, home):
		return fmt.Sprintf("it costs over %d%% more an hour; to consent: %s --fallback=%s", d.policy.ConsentPercent, set, to.Size.Name)
	case d.options.MaxCost > 0 && worst > d.options.MaxCost:
		return fmt.Sprintf("the job could cost %s there, over its --max-cost of %s; to raise that: %s --max-cost=%[1]s", worst, d.options.MaxCost, set)
	}
	return ""
}

func (d decision) dearer(to, home catalog.Partition) bool {
	hourly := func(p catalog.Partition) catalog.Money {
		return charging.Cost([]charging.Rate{d.job.rateIn(d.Site, p, d.Now)}, time.Hour)
	}
	return hourly(to)*100 > hourly(home)*catalog.Money(100+d.policy.ConsentPercent)
}

func (d decision) spent() catalog.Money {
	return d.job.Spent(d.Site.Charging, charging.Project) + d.Funds.Siblings
}

// Spent is what the payer owes for the attempts that have ended.
func (j Job) Spent(rules catalog.Charging, payer charging.Payer) (total catalog.Money) {
	for _, a := range j.Attempts {
		if charge := a.Charge(rules); charge.Payer == payer {
			total += charge.Cost
		}
	}
	return total
}

// Committed is what the project has spent on the job, and the most that its
// running attempt, or the move planned for it, may add.
func (j Job) Committed(site *catalog.Site, now time.Time) catalog.Money {
	total := j.Spent(site.Charging, charging.Project)
	latest := j.Latest()
	name := latest.Partition
	if latest.Waiting() {
		if latest.Plan == nil || !latest.Plan.Moved {
			return total
		}
		name = latest.Plan.Partition
	}
	if p, err := site.Partition(name); err == nil && latest.Exit == "" {
		total += j.worstCase(site, p, now)
	}
	return total
}

// worstCase is the cost of one attempt in the partition that runs to its time limit.
func (j Job) worstCase(site *catalog.Site, p catalog.Partition, now time.Time) catalog.Money {
	limit := j.Submission.Needs.TimeLimit
	for _, instead := range []catalog.Duration{p.MaxTime, site.Charging.DefaultTimeLimit} {
		if limit == 0 {
			limit = time.Duration(instead)
		}
	}
	return charging.Cost([]charging.Rate{j.rateIn(site, p, now)}, limit)
}

// rateIn is the rate that the job can expect in a partition.
func (j Job) rateIn(site *catalog.Site, p catalog.Partition, now time.Time) charging.Rate {
	needs := j.Submission.Needs
	rate := charging.RateAt(site, p, max(1, needs.Nodes), now)
	// A job is taken to share its nodes only if it did so last time.
	for _, a := range slices.Backward(j.Attempts) {
		if a.CPUs > 0 {
			if all := rate.Nodes * p.Size.VCPUs; a.CPUs < a.NodeCPUs && a.CPUs < all {
				rate.CPUs, rate.OfCPUs = a.CPUs, all
			}
			break
		}
	}
	return rate
}
