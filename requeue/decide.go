package requeue

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reprise/reprise/catalog"
)

// World is all that a decision depends on besides the job.
type World struct {
	Site  *catalog.Site
	Pools Pools
	Funds Funds
	Now   time.Time
}

// Plan is where and when a waiting attempt should start, and why.
type Plan struct {
	// From is where the job was before this decision.
	From      string `json:"from"`
	Partition string `json:"partition"`
	// Moved means that a rule chose Partition, even if it has led back to From.
	Moved     bool      `json:"moved,omitempty"`
	NotBefore time.Time `json:"not_before,omitzero"`
	// Stopped means that the job waits for its owner.
	Stopped bool      `json:"stopped,omitempty"`
	Decided time.Time `json:"decided"`
	Reason  string    `json:"reason"`
	// Rejected lists the moves that were considered first.
	Rejected []Refusal `json:"rejected,omitempty"`
}

// Decide returns the job with its attempts priced and a plan for the one that waits.
// Deciding again in the same world changes nothing.
func Decide(job Job, world World) Job {
	job.Attempts = slices.Clone(job.Attempts)
	for i := range job.Attempts {
		job.Attempts[i].price(world.Site)
	}
	job.expectNext()
	if latest := job.Latest(); latest.Number > 0 && latest.Waiting() {
		job.Attempt(latest.Number).Plan = newDecision(job, world).plan()
	}
	return job
}

// MayNeedPlan is false of the many jobs for which there is plainly nothing to decide.
func (j Job) MayNeedPlan() bool {
	latest := j.Latest()
	if !latest.Waiting() {
		return latest.Outcome().Lost()
	}
	return latest.Number > 1 || latest.Plan != nil || !j.Options().FinishBy.IsZero()
}

// expectNext keeps an attempt waiting exactly when the last one seen is to have a successor.
// That includes a job that the scheduler ended because it did not yet know of the loss.
func (j *Job) expectNext() {
	seen := len(j.Attempts) - 1
	if seen >= 0 && j.Attempts[seen].expected() {
		seen--
	}
	if seen < 0 {
		return
	}
	a := j.Attempts[seen]
	_, lost := a.Loss()
	revive := lost && j.Submission.Requeue && !a.Forgotten && !a.Observed && a.Exit != Cancelled
	if a.Exit != "" && (!a.Last || revive) {
		j.Attempt(a.Number + 1)
	} else {
		j.Attempts = j.Attempts[:seen+1]
	}
}

// decision holds what planning one waiting attempt needs.
type decision struct {
	World
	job     Job
	options Options
	policy  catalog.Policy
	waiting Attempt
	// past holds the earlier attempts.
	past []Attempt
}

func newDecision(job Job, world World) decision {
	return decision{world, job, job.Options(), world.Site.Policy, job.Latest(), job.Attempts[:len(job.Attempts)-1]}
}

func (d decision) plan() *Plan {
	old := d.waiting.Plan
	if d.waiting.Manual || !d.ours() {
		return nil
	}
	plan := d.choose()
	if len(d.past) == 0 && old == nil && !plan.Moved && !plan.Stopped {
		return nil // a first attempt is left to the scheduler
	}
	if plan.Decided = d.Now; old != nil && old.Partition == plan.Partition && old.Stopped == plan.Stopped {
		plan.Decided = old.Decided
	}
	return &plan
}

// ours reports whether Reprise, rather than a person, is why the attempt waits.
func (d decision) ours() bool {
	if len(d.past) == 0 {
		return d.waiting.Number == 1 && !d.waiting.Seen.IsZero()
	}
	previous := d.past[len(d.past)-1]
	return previous.Number == d.waiting.Number-1 && (previous.Outcome().Lost() || previous.Work.Yield != "")
}

func (d decision) choose() Plan {
	from := d.origin()
	stay := Plan{From: from, Partition: from}
	if reason := d.limitReached(); reason != "" {
		stay.Stopped, stay.Reason = true, reason
		return stay
	}
	stay.NotBefore, stay.Reason = d.backoff()

	// A move stands for as long as it is allowed, and is where the next is judged from.
	since := later(later(d.waiting.Queued, d.waiting.Unblocked), stay.NotBefore)
	if old := d.waiting.Plan; old != nil && old.Moved && d.forbids(old.Partition) == "" {
		stay, since = *old, later(old.Decided, d.waiting.Unblocked)
	}
	trigger, candidates := d.reasonToMove(stay, since)
	if trigger == "" {
		return stay
	}
	var rejected []Refusal
	for _, name := range candidates {
		obstacle := d.forbids(name)
		if obstacle == "" && d.Pools[name].Cooling(d.policy, d.Now) {
			obstacle = "its nodes are failing to boot too"
		}
		if obstacle == "" {
			return Plan{From: from, Partition: name, Moved: true, Reason: fmt.Sprintf("goes to %s because %s", name, trigger), Rejected: rejected}
		}
		rejected = append(rejected, Refusal{name, obstacle})
	}
	if !stay.Moved {
		stay.Reason += fmt.Sprintf("; %s, but it has nowhere else to go", trigger)
		stay.Rejected = rejected
	}
	return stay
}

// origin is the partition that the job was in before Reprise decided anything for this attempt.
func (d decision) origin() string {
	if d.waiting.Plan != nil {
		return d.waiting.Plan.From
	}
	if len(d.past) == 0 {
		return d.waiting.Partitions()[0]
	}
	return d.past[len(d.past)-1].Partitions()[0]
}

// limitReached says which of the owner's limits stops the job, and how to go on.
func (d decision) limitReached() string {
	started := 0
	for _, a := range d.past {
		if !a.Started.IsZero() {
			started++
		}
	}
	if limit := cmp.Or(d.options.MaxAttempts, d.policy.MaxAttempts); limit > 0 && started >= limit {
		return fmt.Sprintf("waits because it has used all %d attempts; to go on: reprise set %s --max-attempts=%d",
			limit, d.job.Key.ID(), 2*started)
	}
	return d.outOfFunds(started > 0)
}

// reasonToMove applies the site's rules in order, and lists where the job could go, best first.
func (d decision) reasonToMove(plan Plan, since time.Time) (string, []string) {
	current := plan.Partition
	here, err := d.Site.Partition(current)
	if err != nil || d.waiting.Blocker != "" {
		return "", nil
	}
	deadline := !d.options.FinishBy.IsZero()
	if deadline && here.Tier == catalog.Spot && d.slack() < d.reserve() {
		return "its deadline leaves no time to wait for spot", d.ladder().only(catalog.Paygo)
	}
	if len(d.past) == 0 {
		return "", nil
	}
	var trigger string
	wait := time.Duration(d.policy.MaxWait)
	switch stalled := d.stalledIn(current); {
	case d.Pools[current].Cooling(d.policy, d.Now):
		trigger = "nodes fail to boot in " + current
	case stalled >= d.patience() && !plan.Moved:
		trigger = fmt.Sprintf("%d attempts in a row in %s were lost with no progress known", stalled, current)
	case !since.IsZero() && d.Now.Sub(since) >= wait:
		trigger = fmt.Sprintf("it waited %s for a node in %s", Span(wait), current)
	default:
		return "", nil
	}
	candidates := d.ladder().after(current)
	if deadline {
		// Such a job goes to paygo by the first rule only, and does not leave it by this one.
		return trigger, candidates.only(here.Tier)
	}
	return trigger, candidates.only(catalog.Spot, catalog.Paygo)
}

// workLeft is the time limit less the work that checkpoints have kept.
func (d decision) workLeft() time.Duration {
	left := cmp.Or(d.job.Submission.Needs.TimeLimit, time.Duration(d.Site.Charging.DefaultTimeLimit))
	for _, a := range d.past {
		if !a.Started.IsZero() && a.Work.Saved.At.After(a.Started) {
			left -= a.Work.Saved.At.Sub(a.Started)
		}
	}
	return max(0, left)
}

func (d decision) slack() time.Duration { return d.options.FinishBy.Sub(d.Now) - d.workLeft() }

// reserve is the slack kept for two restarts and for work that is lost or misjudged.
func (d decision) reserve() time.Duration {
	return 2*time.Duration(d.policy.Changeover) + d.workLeft()*15/100
}

// patience is how many attempts may stall in a pool. Each loss costs more
// to a job that keeps no checkpoints or spans nodes, so it leaves sooner.
func (d decision) patience() int {
	protected := d.options.Restartable || slices.ContainsFunc(d.past, func(a Attempt) bool { return a.Work.Protected() })
	if protected && d.job.Submission.Needs.Nodes <= 1 {
		return d.policy.StalledAttempts
	}
	return max(1, d.policy.StalledAttempts-1)
}

// stalledIn counts the latest attempts that ran in the partition and were lost with nothing to show.
func (d decision) stalledIn(partition string) (count int) {
	for _, a := range slices.Backward(d.past) {
		if !a.In(partition) || d.progressed(a) {
			break
		}
		if !a.Started.IsZero() && a.Outcome().Lost() {
			count++
		}
	}
	return count
}

func (d decision) progressed(a Attempt) bool {
	return !a.Work.Saved.At.IsZero() || d.options.Restartable && a.Ran() >= time.Duration(d.policy.LongAttempt)
}
