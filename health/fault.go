package health

import (
	"fmt"
	"slices"
	"time"
)

// capMemory is how long a node that was replaced still counts against the cap.
// Without it, a bad floor would work through a cloud pool a few nodes at a time.
const capMemory = time.Hour

// Fault is why a node is to be kept from jobs.
type Fault struct {
	Size   string    `json:"size"`
	Metric Metric    `json:"metric"`
	Reason string    `json:"reason"`
	At     time.Time `json:"at"`
	// Drained says that the connector has acted on it.
	Drained bool `json:"drained,omitempty"`
}

// Removals are the times at which faulty nodes of one size were given up.
type Removals []time.Time

// rule records a node's fault, or lifts it once the same check passes. It notes in the results what the cap spares.
func (f *Fleet) rule(node, size string, results []Result, at time.Time, atGate bool, w World) {
	standing, faulty := f.Faults[node]
	// A node that its gate keeps out serves no job anyway.
	i := slices.IndexFunc(results, Result.Broken)
	barred := atGate && i >= 0
	if i < 0 {
		i = slices.IndexFunc(results, Result.Condemns)
	}
	switch {
	case i < 0:
		again := slices.DeleteFunc(slices.Clone(results), func(r Result) bool { return r.Metric != standing.Metric })
		if Worst(again).Verdict.Passed() {
			delete(f.Faults, node)
		}
	case faulty || barred || f.roomFor(size, w):
		r := results[i]
		f.Faults[node] = Fault{Size: size, Metric: r.Metric, Reason: fmt.Sprintf("%s: %s", r.Metric, r.Reason), At: at, Drained: standing.Drained}
	default:
		results[i].Reason += "; not drained, since the cap on drains is reached: suspect the floor, the image or a switch"
	}
}

func (f *Fleet) roomFor(size string, w World) bool {
	pool, out := 0, 0
	for _, seat := range w.Roster {
		if seat.Size == size {
			pool++
		}
	}
	for _, fault := range f.Faults {
		if fault.Size == size {
			out++
		}
	}
	out += len(f.Removed[size].since(w.Now))
	return out < min(w.Site.Health.MaxDrains, max(1, pool*w.Site.Health.MaxDrainPercent/100))
}

func (r Removals) since(now time.Time) Removals {
	return slices.DeleteFunc(slices.Clone(r), func(at time.Time) bool { return now.Sub(at) > capMemory })
}

// Misfit records a fault that the scheduler found, and has drained the node for already.
func (f *Fleet) Misfit(node, reason string, at time.Time) {
	f.init()
	f.Faults[node] = Fault{Reason: reason, At: at}
}

// Applied notes that the connector has drained a node for the fault.
func (f *Fleet) Applied(node string) {
	if fault, ok := f.Faults[node]; ok {
		fault.Drained = true
		f.Faults[node] = fault
	}
}

// Close ends the fault that was found at the given time: the VM is gone, or a person has overruled it.
func (f *Fleet) Close(node string, found, now time.Time) {
	if fault, ok := f.Faults[node]; ok && fault.At.Equal(found) {
		f.init()
		delete(f.Faults, node)
		f.Removed[fault.Size] = append(f.Removed[fault.Size].since(now), now)
	}
}
