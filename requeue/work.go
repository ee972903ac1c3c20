package requeue

import "time"

// Yield is why a job gave its attempt back.
type Yield string

// The reasons for giving an attempt back.
const (
	Postponed Yield = "postponed" // it could not reach its checkpoints
	Continued Yield = "continued" // it saved near its time limit
)

// Mark is something that a job reported, and the moment it refers to.
type Mark struct {
	Text string    `json:"text,omitempty"`
	At   time.Time `json:"at,omitzero"`
}

// Work is what `reprise run` has said of an attempt: the data of a job's own events.
// It is zero for a job that does not use it.
type Work struct {
	// Began is when the program was started.
	Began    time.Time `json:"began,omitzero"`
	Restored Mark      `json:"restored,omitzero"`
	Saved    Mark      `json:"saved,omitzero"`
	Warning  Mark      `json:"warning,omitzero"`
	// Ready is when it had saved all it could after a notice.
	Ready       time.Time `json:"ready,omitzero"`
	Yield       Yield     `json:"yield,omitempty"`
	YieldReason string    `json:"yield_reason,omitempty"`
	// Estimate may come from any job, with or without `reprise run`.
	Estimate Estimate `json:"estimate,omitzero"`
}

// Estimate is a job's own word on how much work it had left at a moment.
type Estimate struct {
	Left time.Duration `json:"left"`
	At   time.Time     `json:"at"`
}

// Report is a job's word on one of its attempts.
type Report struct {
	Attempt int  `json:"attempt"`
	Work    Work `json:"work"`
}

// Hear merges a job's word into its record.
func (j *Job) Hear(report Report) {
	known, told := &j.Attempt(report.Attempt).Work, report.Work
	known.Began = later(known.Began, told.Began)
	known.Ready = later(known.Ready, told.Ready)
	known.Restored = known.Restored.or(told.Restored)
	known.Saved = known.Saved.or(told.Saved)
	known.Warning = known.Warning.or(told.Warning)
	if told.Estimate.At.After(known.Estimate.At) {
		known.Estimate = told.Estimate
	}
	if told.Yield > known.Yield {
		known.Yield, known.YieldReason = told.Yield, told.YieldReason
	}
}

// Kept is the newest checkpoint that the attempts up to the given one are known to have.
func (j Job) Kept(upTo int) (kept Mark) {
	for _, a := range j.Attempts {
		if a.Number <= upTo {
			kept = kept.or(a.Work.Restored).or(a.Work.Saved)
		}
	}
	return kept
}

// Protected reports whether the attempt runs under `reprise run`.
func (w Work) Protected() bool { return w != Work{Estimate: w.Estimate} }

// Unprotected is the reason why saves are not happening, if there is one.
func (w Work) Unprotected() string {
	if w.Warning.At.After(w.Saved.At) {
		return w.Warning.Text
	}
	return ""
}

func (m Mark) or(other Mark) Mark {
	if other.At.After(m.At) || other.At.Equal(m.At) && other.Text > m.Text {
		return other
	}
	return m
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
