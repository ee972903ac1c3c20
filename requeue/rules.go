package requeue

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reprise/reprise/catalog"
)

// reasonToMove applies the site's rules in order, and lists where the job could go, best first.
func (d decision) reasonToMove(plan Plan, since time.Time) (string, ladder) {
	here, err := d.Site.Partition(plan.Partition)
	if err != nil || d.waiting.Blocker != "" {
		return "", nil
	}
	trouble, others := d.trouble(plan, since), d.ladder().after(plan.Partition)
	if !d.hasDeadline() {
		return trouble, others
	}
	// A job with a deadline goes to paygo by the first rule only, and does not leave it by the second.
	others = others.only(here.Tier)
	if here.Tier == catalog.Paygo {
		return trouble, others
	}
	const pressed = "its deadline leaves no time to wait for spot"
	paygo := d.ladder().only(catalog.Paygo)
	switch spare := d.slack() - d.reserve(); {
	case spare < 0:
		return pressed, slices.Concat(paygo, others.when(trouble != ""))
	case spare >= d.thrift():
		return trouble, others
	case trouble != "":
		if to, _ := d.firstUsable(others, 0); to != "" {
			return trouble, others
		}
		return pressed, slices.Concat(others, paygo)
	case !since.IsZero() && d.Now.Sub(since) >= d.changeover():
		return pressed, paygo
	}
	return "", nil
}

// trouble applies the second rule: it says what is wrong with the pool that the job waits for.
func (d decision) trouble(plan Plan, since time.Time) string {
	current, wait := plan.Partition, time.Duration(d.policy.MaxWait)
	fresh := len(d.past) == 0 && !plan.Moved
	if fresh && (d.job.Submission.Unread || d.waiting.Blocker != "" || d.waiting.Partition != current && d.waiting.Plan == nil) {
		return ""
	}
	if why := cmp.Or(d.closed(current), d.churning(current)); why != "" {
		return why
	}
	if stalled := d.stalledIn(current); stalled >= d.patience() && !plan.Moved {
		return fmt.Sprintf("%d attempts in a row in %s were lost with no progress known", stalled, current)
	}
	// A queue behind running jobs is the scheduler's business, however long it is.
	pool := d.Pools[current]
	busy := len(d.past) == 0 && (pool.Load.Running > 0 || d.Now.Sub(pool.Supplied) < wait)
	if !busy && !since.IsZero() && d.Now.Sub(since) >= wait && pool.State(d.policy, d.Now) != PoolDue {
		return "it waited " + Span(wait) + " for a node in " + current
	}
	return ""
}

// patience is how many attempts may stall in a pool. Each loss costs more
// to a job that keeps no checkpoints or spans nodes, so it leaves sooner.
func (d decision) patience() int {
	if d.protected() && d.job.Submission.Needs.Nodes <= 1 {
		return d.policy.StalledAttempts
	}
	return max(1, d.policy.StalledAttempts-1)
}

func (d decision) protected() bool {
	return d.options.Restartable || slices.ContainsFunc(d.past, func(a Attempt) bool { return a.Work.Protected() })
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
