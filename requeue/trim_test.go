package requeue_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/requeue"
)

// retried has a job lose an attempt every ten minutes, each settled before the next, deciding after every so many.
func retried(attempts, every int, starts func(number int) bool) (job requeue.Job, told requeue.Job) {
	site, at := catalog.Default(), dawn
	job = requeue.Job{Key: "1-1", Submission: requeue.Submission{Seen: dawn, Requeue: true}}
	for number := 1; number <= attempts; number++ {
		s := requeue.Sighting{Number: number, Seen: at, Partition: "spot-hc-44", Nodes: []string{"hc-1"}, Queued: at, Ended: at.Add(time.Minute), Exit: requeue.NodeLost}
		if starts(number) {
			s.Started = at
		}
		told.Attempt(number).Sighting = s
		job.Observe(requeue.Observation{Attempts: []requeue.Sighting{s}})
		job.Attempt(number).Posted = new(job.Attempt(number).Charge(site.Charging))
		if at = at.Add(10 * time.Minute); number%every == 0 {
			job = requeue.Decide(job, requeue.World{Site: site, Now: at})
		}
	}
	return job, told
}

func TestAMonthOfFailedBootsLeavesASmallRecord(t *testing.T) {
	job, told := retried(4320, 1, func(number int) bool { return number == 7 })
	text, _ := json.Marshal(job)
	if len(text) > 32<<10 || job.Attempts[0].Number != 1 || job.Attempts[1].Number != 7 {
		t.Errorf("%d bytes, beginning %+v", len(text), job.Attempts[:2])
	}
	if next := job.Latest(); next.Number != 4321 || next.Plan.Stopped || next.Plan.NotBefore.Sub(next.Plan.Decided) < -5*time.Minute {
		t.Errorf("attempt %d has the plan %+v", next.Number, next.Plan)
	}
	if lacks := job.Lacks(told); len(lacks) > 0 {
		t.Errorf("it is said to lack %d attempts", len(lacks))
	}
}

func TestAJobWaitsOnceItsRecordIsFull(t *testing.T) {
	for attempts, full := range map[int]bool{2000: false, 2100: true} {
		job, _ := retried(attempts, attempts, func(int) bool { return true })
		if plan := job.Latest().Plan; plan.Stopped != full || strings.Contains(plan.Reason, "record is full") != full {
			t.Errorf("after %d attempts: %+v", attempts, plan)
		}
	}
}
