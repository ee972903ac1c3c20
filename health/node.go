package health

import (
	"slices"
	"time"
)

// Node is what is kept of one node between events.
type Node struct {
	// Answers are its latest, which cover at least one whole run.
	Answers []Answer `json:"answers,omitempty"`
	// Failures are the ends of the last few jobs that failed on it.
	Failures []time.Time `json:"failures,omitempty"`
}

// Hear keeps an answer, once.
func (n *Node) Hear(answer Answer) {
	if _, known := n.answer(answer.Run, answer.Round); !known {
		n.Answers = append(n.Answers[max(0, len(n.Answers)-MostRounds):], answer)
	}
}

func (n Node) answer(run string, round int) (Answer, bool) {
	for _, a := range n.Answers {
		if a.Run == run && a.Round == round {
			return a, true
		}
	}
	return Answer{}, false
}

// NoteFailure records that a job failed here, and reports whether that casts
// suspicion on the node: the job spanned nodes, or is the third within an hour.
func (n *Node) NoteFailure(at time.Time, spanned bool) bool {
	const streak = 3
	if !slices.ContainsFunc(n.Failures, at.Equal) {
		n.Failures = append(n.Failures, at)
		slices.SortFunc(n.Failures, time.Time.Compare)
		n.Failures = n.Failures[max(0, len(n.Failures)-streak):]
	}
	return spanned || len(n.Failures) == streak && n.Failures[streak-1].Sub(n.Failures[0]) < time.Hour
}

// State is what a node is doing, as far as checks are concerned.
type State string

// The states.
const (
	Idle State = "idle"
	Busy State = "busy"
	// Held is drained by the checks, and empty.
	Held State = "held"
	// Joining is empty, and yet to answer the scheduler, as it is for a moment after each drain.
	Joining State = "joining"
	// Out is down, under notice, drained by somebody else, or not Reprise's to act on.
	Out State = "out"
)

// Seat is one node as the connector sees it.
type Seat struct {
	Size  string `json:"size"`
	State State  `json:"state"`
	// Since is when an idle node became so.
	Since  time.Time `json:"since,omitzero"`
	Booted time.Time `json:"booted,omitzero"`
	// HeldFor is the run for which the connector keeps jobs away.
	HeldFor string `json:"held_for,omitempty"`
}

// Roster lists, by name, the nodes whose agents are alive and run checks.
type Roster map[string]Seat

// Free lists the nodes that could be checked now.
func (r Roster) Free() []string {
	return slices.DeleteFunc(sortedKeys(r), func(node string) bool { return r.excuse(node) != "" })
}

// excuse says why a node cannot take part in a run, if it cannot.
func (r Roster) excuse(node string) string {
	switch r[node].State {
	case Idle, Held, Joining:
		return ""
	case Busy:
		return "it has a job, and benchmarks never run beside one"
	case Out:
		return "it is out of service, or Reprise may not drain it"
	}
	return "its agent is not running, or was given no --size"
}
