package requeue

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
	"github.com/reprise/reprise/charging/project"
)

// Funds is what a decision needs to know about money beyond the job's own record.
// The zero value is no budget and no restriction.
type Funds struct {
	Project project.Project
	// Room is what the ledger leaves for the job, before any charge that it has yet to post.
	charging.Room
}

// purse is a job with the money open to it.
type purse struct {
	job  Job
	site *catalog.Site
	now  time.Time
	Funds
}

func newPurse(job Job, world World) purse {
	p := purse{job, world.Site, world.Now, world.Funds}
	for _, a := range job.Attempts {
		unposted := paid(new(a.Charge(p.site.Charging))) - paid(a.Posted)
		p.Free, p.Member = p.Free-unposted, p.Member+unposted
		if job.Array() != "" {
			p.Array += unposted
		}
	}
	return p
}

func paid(charge *charging.Charge) catalog.Money {
	if charge == nil || charge.Payer != charging.Project {
		return 0
	}
	return charge.Cost
}

// outOfFunds says why money stops the job from running at all, and how to go on.
func (d decision) outOfFunds(hasRun bool) string { return newPurse(d.job, d.World).stop(hasRun) }

func (p purse) stop(hasRun bool) string {
	id, limit := p.job.Key.ID(), p.job.Options().MaxCost
	worst := p.job.worstAmong(p.site, p.job.staysIn(), p.now)
	switch {
	case limit > 0 && hasRun && p.spent() >= limit:
		return fmt.Sprintf("waits because %s of its --max-cost of %s is spent or committed; to go on: reprise set %s --max-cost=AMOUNT", p.spent(), limit, id)
	case limit > 0 && p.Array > 0 && p.Array+worst > limit:
		array, _, _ := strings.Cut(id, "_")
		return fmt.Sprintf("waits because it could cost %s, and %s of its array's --max-cost of %s is spent or committed; to go on: reprise set %s --max-cost=AMOUNT",
			worst, p.Array, limit, array)
	case !p.Budgeted:
		return ""
	}
	if bar := p.Project.Bars(p.job.Submission.Owner, p.now); bar != "" {
		return "waits because " + bar + "; to go on, ask the project's administrator"
	}
	short := p.shortOf(worst)
	if short == "" {
		return ""
	}
	reason := fmt.Sprintf("waits for funds: %s; to go on, ask the project's administrator", short)
	if minutes := p.affordable(); minutes > 0 {
		reason += fmt.Sprintf(", or take a shorter time limit: scontrol update jobid=%s timelimit=%d", id, minutes)
	}
	return reason
}

// shortOf says why the budget cannot hold an amount, if it cannot.
func (p purse) shortOf(amount catalog.Money) string {
	switch {
	case !p.Budgeted || amount <= p.Spendable():
		return ""
	case amount > p.Free:
		return fmt.Sprintf("the attempt could cost %s, and project %s has %s free", amount, p.job.Project(), p.Free)
	}
	return fmt.Sprintf("the attempt could cost %s, and %s has %s left of a member's limit in project %s",
		amount, p.job.Submission.Owner, p.Spendable(), p.job.Project())
}

// affordable is the longest time limit, in minutes, that the budget can hold.
func (p purse) affordable() int64 {
	job := p.job
	job.Submission.Needs.TimeLimit = time.Minute
	// A minute's cost is rounded, so it is taken as a little more.
	return int64(p.Spendable() / (job.worstAmong(p.site, job.staysIn(), p.now) + 1))
}

// spent is what counts against --max-cost.
func (p purse) spent() catalog.Money {
	return max(p.job.Spent(p.site.Charging, charging.Project), p.Array)
}

// tooDear says why money forbids a move from the job's own partition, and what would allow it.
func (d decision) tooDear(home, to catalog.Partition) string {
	p, options := newPurse(d.job, d.World), d.job.Options()
	set := "reprise set " + d.job.Key.ID()
	consent := options.Paygo == PaygoAuto || !options.FinishBy.IsZero() || p.Project.Paygo == project.PaygoAuto
	worst := d.job.worstCase(d.Site, to, d.Now)
	switch {
	case to.Tier == catalog.Paygo && home.Tier != catalog.Paygo && p.Project.Paygo == project.PaygoNever:
		return fmt.Sprintf("project %s forbids moves to paygo; its administrator can allow them", p.Project.Name)
	case !p.Project.MayUse(to.Name):
		return fmt.Sprintf("project %s may not use it; its administrator can allow that", p.Project.Name)
	case !consent && to.Tier == catalog.Paygo && home.Tier != catalog.Paygo:
		return "paygo needs consent; to give it: " + set + " --paygo=auto"
	case !consent && len(options.Fallback) == 0 && p.dearer(to, home):
		return fmt.Sprintf("it costs over %d%% more an hour; to consent: %s --fallback=%s", d.Site.Policy.ConsentPercent, set, to.Size.Name)
	case options.MaxCost > 0 && p.spent()+worst > options.MaxCost:
		return fmt.Sprintf("the job could cost %s there, over its --max-cost of %s; to raise that: %s --max-cost=%[1]s", p.spent()+worst, options.MaxCost, set)
	}
	return p.shortOf(worst)
}

func (p purse) dearer(to, home catalog.Partition) bool {
	hourly := func(in catalog.Partition) catalog.Money {
		return charging.Cost([]charging.Rate{p.job.rateIn(p.site, in, p.now)}, time.Hour)
	}
	return hourly(to)*100 > hourly(home)*catalog.Money(100+p.site.Policy.ConsentPercent)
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

// staysIn lists the partitions in which the latest attempt waits unless it is moved.
func (j Job) staysIn() []string {
	if latest := j.Latest(); latest.Plan != nil && latest.Number > 1 {
		return []string{latest.Plan.From}
	}
	for _, a := range slices.Backward(j.Attempts) {
		if a.Partition != "" {
			return a.Partitions()
		}
	}
	return nil
}

// WorstCase is the most that the latest attempt can cost, where it is or is planned to go.
func (j Job) WorstCase(site *catalog.Site, now time.Time) catalog.Money {
	switch latest := j.Latest(); {
	case len(latest.Rates) > 0:
		p, _ := site.Partition(latest.Partition)
		return charging.Cost(latest.Rates, j.limitIn(site, p))
	case !latest.Waiting():
		return j.worstAmong(site, latest.Partitions(), now)
	case latest.Plan != nil && !latest.Observed && !latest.In(latest.Plan.Partition):
		return j.worstAmong(site, []string{latest.Plan.Partition}, now)
	case latest.Partition != "":
		return j.worstAmong(site, latest.Partitions(), now)
	}
	return j.worstAmong(site, j.staysIn(), now)
}

func (j Job) worstAmong(site *catalog.Site, partitions []string, now time.Time) (worst catalog.Money) {
	for _, name := range partitions {
		if p, err := site.Partition(name); err == nil {
			worst = max(worst, j.worstCase(site, p, now))
		}
	}
	return worst
}

// worstCase is the cost of one attempt in the partition that runs to its time limit.
func (j Job) worstCase(site *catalog.Site, p catalog.Partition, now time.Time) catalog.Money {
	rate := j.rateIn(site, p, now)
	if most := j.Submission.Needs.MaxNodes; most > rate.Nodes && !p.Size.OneNode {
		rate.Nodes = most
	}
	return charging.Cost([]charging.Rate{rate}, j.limitIn(site, p))
}

func (j Job) limitIn(site *catalog.Site, p catalog.Partition) time.Duration {
	return cmp.Or(j.Submission.Needs.TimeLimit, time.Duration(p.MaxTime), time.Duration(site.Charging.DefaultTimeLimit))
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
