package requeue

import (
	"slices"
	"time"
)

// recentAttempts are always kept. They are more than any rule looks back on, or a backoff takes to reach its cap.
const recentAttempts = 32

// mayOmit reports whether an attempt is a failed boot from long ago, which cost nothing and decides nothing.
func (j Job) mayOmit(s Sighting) bool {
	return s.BootFailed() && s.Number > 1 && s.Number <= j.Latest().Number-recentAttempts && !s.Manual && len(s.Refused) == 0
}

// trim keeps the record of a job that retries a dead pool for weeks from growing. The ledger keeps every attempt.
func (j *Job) trim() {
	latest := Job{Attempts: []Attempt{j.Latest()}}
	j.Attempts = slices.DeleteFunc(j.Attempts, func(a Attempt) bool { return a.Posted != nil && latest.mayOmit(a.Sighting) })
}

// RecentSince is the time from which the record lists every attempt, or zero if it is too short to have lost any.
func (j Job) RecentSince() time.Time {
	if i, _ := j.find(j.Latest().Number - recentAttempts + 1); i > 0 {
		return j.Attempts[i].Queued
	}
	return time.Time{}
}

// A record must fit in one NATS message, of 8 MiB. These sizes are generous guesses at an attempt's JSON.
const (
	recordRoom  = 4 << 20
	attemptSize = 2 << 10
	lossSize    = 300
)

// full reports whether the attempts that cannot be left out have used up the record's room.
func (j Job) full() bool {
	size := 0
	for _, a := range j.Attempts {
		size += attemptSize + lossSize*len(a.Losses)
		for _, name := range a.Nodes {
			size += len(name) + len(`"",`)
		}
	}
	return size > recordRoom
}
