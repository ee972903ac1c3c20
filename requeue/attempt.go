package requeue

import (
	"slices"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
)

// Attempt is one try at running a job, from the queue to its end.
type Attempt struct {
	Sighting
	// Terms and Rates are fixed when the attempt starts.
	Terms *charging.Terms `json:"terms,omitempty"`
	Rates []charging.Rate `json:"rates,omitempty"`
	// Losses is the evidence that its nodes went away.
	Losses []Loss  `json:"losses,omitempty"`
	Work   Work    `json:"work,omitzero"`
	Plan   *Plan   `json:"plan,omitempty"`
	Recall *Recall `json:"recall,omitempty"`
	// Posted is the charge that the ledger holds.
	Posted *charging.Charge `json:"posted,omitempty"`
}

// Outcome is what became of the attempt, on all the evidence.
func (a Attempt) Outcome() charging.Outcome {
	if loss, lost := a.Loss(); lost {
		if loss.Cause == Evicted && !a.Started.IsZero() {
			return charging.Evicted
		}
		return charging.NodeFail
	}
	switch a.Exit {
	case "":
		if a.Started.IsZero() {
			return charging.Pending
		}
		return charging.Running
	case Completed:
		return charging.Completed
	case TimedOut:
		return charging.Timeout
	case Cancelled:
		return charging.Cancelled
	case Unseen:
		return charging.NodeFail
	case Requeued:
		if a.moved() {
			return charging.Moved
		}
		return yieldOutcomes[a.Work.Yield]
	}
	return charging.Failed
}

var yieldOutcomes = map[Yield]charging.Outcome{
	"":        charging.Cancelled, // a person requeued it
	Postponed: charging.Failed,
	Continued: charging.Timeout,
}

// Loss returns the loss that ended the attempt, if one did: the first among its
// nodes, each by its best evidence.
func (a Attempt) Loss() (Loss, bool) {
	if a.Exit == "" || a.Exit == Completed || a.Exit == Unseen {
		return Loss{}, false
	}
	// A notice is kept apart: a job leaves on it before the node really goes.
	type subject struct {
		node   string
		notice bool
	}
	best := map[subject]Loss{}
	for _, loss := range a.Losses {
		about := subject{loss.Node, loss.Source == FromNotice}
		if known, ok := best[about]; a.concerns(loss) && (!ok || loss.outranks(known)) {
			best[about] = loss
		}
	}
	var first Loss
	for _, loss := range best {
		if !a.endedBy(loss) {
			continue
		}
		// After a notice the attempt ran on until it was stopped.
		if loss.Source == FromNotice || !loss.At.Before(a.endedBefore()) {
			loss.At = a.Ended
		}
		if first.Node == "" || compareLosses(loss, first) < 0 {
			first = loss
		}
	}
	if first.Node != "" || a.Exit != NodeLost {
		return first, first.Node != ""
	}
	first = Loss{At: a.Ended, Cause: Broke, Source: FromScheduler}
	if len(a.Rates) > 0 && a.Rates[0].Tier == catalog.Spot {
		first.Cause = Evicted
	}
	if len(a.Nodes) == 1 {
		first.Node = a.Nodes[0]
	}
	return first, true
}

const (
	// LateEvidence is how long after the scheduler gave a node up the cloud may date its loss.
	LateEvidence = time.Minute
	// clockStep is the resolution of a scheduler's times.
	clockStep = time.Second
)

// concerns reports whether the loss is of one of the attempt's nodes, in its time.
func (a Attempt) concerns(loss Loss) bool {
	if !slices.Contains(a.Nodes, loss.Node) {
		return false
	}
	if loss.Source == FromNotice {
		return loss.At.Before(a.endedBefore()) && a.Ended.Before(loss.At.Add(loss.Margin))
	}
	from := a.Started
	if from.IsZero() {
		from = a.Queued
	}
	if a.Exit == NodeLost {
		from = from.Add(-loss.Margin)
	}
	return !loss.At.Before(from) && loss.At.Before(a.Ended.Add(LateEvidence))
}

// endedBy tells a loss that ended the attempt from one that followed its own end.
func (a Attempt) endedBy(loss Loss) bool {
	switch {
	case a.Exit == NodeLost:
		return true
	case a.Exit == Requeued:
		return loss.At.Before(a.endedBefore())
	case loss.Source == FromNotice:
		return false
	case a.Exit == Failed && len(a.Nodes) > 1:
		// MPI gives up within a second of losing a peer, so the job has the benefit of the doubt.
		return loss.At.Before(a.endedBefore())
	}
	return loss.At.Add(loss.Margin).Before(a.Ended)
}

// endedBefore allows for a scheduler that rounds times down to the second.
func (a Attempt) endedBefore() time.Time {
	if a.Ended.Nanosecond() == 0 {
		return a.Ended.Add(clockStep)
	}
	return a.Ended
}

// Stopped is when the attempt's work ended, by the best evidence.
func (a Attempt) Stopped() time.Time {
	loss, lost := a.Loss()
	switch {
	case !lost:
		return a.Ended
	case loss.At.Before(a.Started):
		return a.Started
	}
	return loss.At
}

// Ran is how long the attempt worked, or zero if that is unknown.
func (a Attempt) Ran() time.Duration {
	if a.Started.IsZero() || a.Stopped().IsZero() {
		return 0
	}
	return a.Stopped().Sub(a.Started)
}

// Usage is what the charging rules need to know.
func (a Attempt) Usage() charging.Usage {
	return charging.Usage{
		Outcome: a.Outcome(), Started: a.Started, Ended: a.Stopped(), Rates: a.Rates,
		NeverStarted: a.Started.IsZero() && a.Exit != Unseen,
	}
}

// Charge is what the rules make of the attempt. It costs nothing until it ends.
func (a Attempt) Charge(rules catalog.Charging) charging.Charge {
	if !a.billable() {
		return charging.Charge{Payer: charging.Project}
	}
	charge := a.assess(rules)
	if a.Posted != nil && *a.Posted == charge.Capped() {
		return *a.Posted
	}
	return charge
}

// billable leaves out an attempt that was cancelled in the queue.
func (a Attempt) billable() bool {
	return a.Exit != "" && (len(a.Nodes) > 0 || a.Exit == NodeLost || a.Exit == Unseen)
}

// Witness adds evidence about the attempt's nodes.
func (a *Attempt) Witness(losses ...Loss) {
	for _, loss := range losses {
		a.Losses = withLoss(a.Losses, loss)
	}
}

func (a Attempt) running() bool { return a.Exit == "" && !a.Started.IsZero() }

// expected reports whether nothing has been heard of the attempt from anyone.
func (a Attempt) expected() bool { return a.Seen.IsZero() && a.Work == (Work{}) && len(a.Losses) == 0 }

// price fixes the attempt's rate the first time that it can be known.
func (a *Attempt) price(site *catalog.Site) {
	if !a.Started.IsZero() && len(a.Rates) == 0 {
		a.Rates = a.ratesOn(site, nil)
	}
}
