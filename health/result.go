// Package health judges nodes. It reads the output of the benchmark tools, holds
// the floors, and decides who is checked, with whom, and who is drained.
// It runs nothing and reads no clock: package probe does the measuring.
package health

import (
	"fmt"
	"slices"
	"time"
)

// Verdict is what a check makes of a node.
type Verdict string

// The verdicts. Unknown is never ok, and never drains.
const (
	OK      Verdict = "ok"
	Warn    Verdict = "warn"
	Unknown Verdict = "unknown"
	Fail    Verdict = "fail"
)

func (v Verdict) rank() int {
	switch v {
	case OK:
		return 0
	case Warn:
		return 1
	case Fail:
		return 3
	}
	return 2
}

// Passed reports whether the check ended and found the node fit for work.
func (v Verdict) Passed() bool { return v == OK || v == Warn }

// Metric names what was measured. A site's own check is named by the site.
type Metric string

// The metrics.
const (
	Agent      Metric = "agent" // why a node gave no results
	CPUs       Metric = "cpus"
	Memory     Metric = "memory"
	Solve      Metric = "solve"
	Triad      Metric = "triad"
	Scratch    Metric = "scratch"
	InfiniBand Metric = "infiniband"
	GPUs       Metric = "gpus"
	HPL        Metric = "hpl"
	Stream     Metric = "stream"
	// HPCC is a short, untuned run, which no published floor fits.
	HPCC       Metric = "hpcc"
	HPCCStream Metric = "hpcc_stream"
	Perftest   Metric = "perftest" // all four tests, where none gave a figure
	ReadBW     Metric = "ib_read_bw"
	WriteBW    Metric = "ib_write_bw"
	ReadLat    Metric = "ib_read_lat"
	WriteLat   Metric = "ib_write_lat"
	LinkErrors Metric = "ib_errors"
)

// speeds are the metrics that are compared with a floor or with peers.
var speeds = []Metric{Solve, Triad, HPL, Stream, HPCC, HPCCStream, ReadBW, WriteBW, ReadLat, WriteLat}

func (m Metric) isLatency() bool { return m == ReadLat || m == WriteLat }

// shortfall is the share by which a value is worse than a mark.
func (m Metric) shortfall(value, mark float64) float64 {
	if m.isLatency() {
		return (value - mark) / mark
	}
	return (mark - value) / mark
}

// Result is the outcome of one measurement.
type Result struct {
	Metric  Metric  `json:"metric"`
	Verdict Verdict `json:"verdict"`
	// Value is nil where nothing was measured.
	Value  *float64 `json:"value"`
	Unit   string   `json:"unit"`
	Reason string   `json:"reason,omitempty"`
	// Floor is the mark that the value was held to; for a latency it is a ceiling.
	Floor float64 `json:"floor,omitempty"`
	// Estimate says that the floor is only a guess, which the node's peers have not borne out.
	Estimate bool `json:"estimate,omitempty"`
	// Peer is the other node of a pair.
	Peer string `json:"peer,omitempty"`
	// Details are the tool's other figures.
	Details map[string]float64 `json:"details,omitempty"`
}

// Measured returns a result that nothing has been found wrong with yet.
func Measured(metric Metric, value float64, unit string) Result {
	return Result{Metric: metric, Verdict: OK, Value: &value, Unit: unit}
}

// Undecided returns the result of a check that could not be made.
func Undecided(metric Metric, format string, args ...any) Result {
	return Result{Metric: metric}.Mark(Unknown, format, args...)
}

// Mark gives the result a verdict and its reason, unless it has one as bad.
func (r Result) Mark(verdict Verdict, format string, args ...any) Result {
	if r.Verdict == "" || verdict.rank() > r.Verdict.rank() {
		r.Verdict, r.Reason = verdict, fmt.Sprintf("%.300s", fmt.Sprintf(format, args...))
	}
	return r
}

// Condemns reports whether the result is ground for a drain.
func (r Result) Condemns() bool { return r.Verdict == Fail && !r.Estimate }

// Broken reports whether the node is faulty, rather than slow: no floor had a part in it.
func (r Result) Broken() bool { return r.Verdict == Fail && r.Floor == 0 }

// Worst returns the first of the results with the worst verdict.
func Worst(results []Result) Result {
	if len(results) == 0 {
		return Undecided(Agent, "no check was run")
	}
	return slices.MaxFunc(results, func(a, b Result) int { return a.Verdict.rank() - b.Verdict.rank() })
}

// Report is what the checks of one node found. Its own verdict and value are those of its worst result.
type Report struct {
	Result
	// Run names the check that this was part of.
	Run     string    `json:"run,omitempty"`
	Node    string    `json:"node,omitempty"`
	Size    string    `json:"size,omitempty"`
	Time    time.Time `json:"time,omitzero"`
	Results []Result  `json:"results"`
	// Skipped says which checks do not apply to the node, and why.
	Skipped []string `json:"skipped,omitempty"`
}

// With returns the report with the given results.
func (r Report) With(results []Result) Report {
	r.Result, r.Results = Worst(results), results
	return r
}
