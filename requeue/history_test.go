package requeue_test

import (
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/requeue"
)

const (
	hbv3      = "spot-hbv3-120"
	hbv2      = "spot-hbv2-120"
	paygo     = "paygo-hbv3-120"
	paygoHBv2 = "paygo-hbv2-120"
)

var dawn = time.Date(2027, 3, 1, 6, 0, 0, 0, time.UTC)

// history plays the scheduler and the functions for one job, on a clock of its own.
type history struct {
	job   requeue.Job
	world requeue.World
}

func submit(partition string, needs catalog.Needs, options ...string) *history {
	h := &history{world: requeue.World{Site: catalog.Default(), Now: dawn}}
	h.job = requeue.Job{Key: requeue.NewKey("7", dawn), Submission: requeue.Submission{Seen: dawn, Requeue: true, Needs: needs}}
	for i := 0; i < len(options); i += 2 {
		if err := h.job.Submission.Options.Set(h.world.Site, requeue.Option{Name: options[i], Value: options[i+1]}, dawn); err != nil {
			panic(err)
		}
	}
	return h.see(requeue.Sighting{Number: 1, Partition: partition, Queued: dawn})
}

var oneNode = catalog.Needs{Nodes: 1, TimeLimit: 10 * time.Hour}

func (h *history) see(sightings ...requeue.Sighting) *history {
	for i := range sightings {
		sightings[i].Seen = h.job.Attempt(sightings[i].Number).Seen.Add(time.Second)
	}
	h.job.Observe(requeue.Observation{Attempts: sightings})
	return h.wait(0)
}

func (h *history) wait(d time.Duration) *history {
	h.world.Now = h.world.Now.Add(d)
	h.job = requeue.Decide(h.job, h.world)
	return h
}

func (h *history) plan() requeue.Plan { return *h.job.Latest().Plan }

// allocated is the waiting attempt, given nodes where its plan says.
func (h *history) allocated() requeue.Sighting {
	s := h.job.Latest().Sighting
	if plan := h.job.Latest().Plan; plan != nil {
		s.Partition = plan.Partition
	}
	s.Nodes = []string{"n1", "n2", "n3", "n4"}[:h.job.Submission.Needs.Nodes]
	return s
}

func (h *history) lose(s requeue.Sighting) *history {
	s.Exit, s.Ended = requeue.NodeLost, h.world.Now
	return h.see(s, requeue.Sighting{Number: s.Number + 1, Partition: s.Partition, Queued: h.world.Now})
}

func (h *history) failBoot() *history {
	s := h.allocated()
	h.world.Pools.Learn(s.Partition, func(p *requeue.Pool) { p.FailBoot(h.world.Now, requeue.Unexplained) })
	return h.lose(s)
}

// evict lets the next attempt run for a time, reporting the given work.
func (h *history) evict(after time.Duration, work requeue.Work) *history {
	s := h.allocated()
	s.Started = h.world.Now
	h.world.Pools.Learn(s.Partition, func(p *requeue.Pool) { p.Supply(s.Started, 0) })
	h.see(s).wait(after).job.Hear(requeue.Report{Attempt: s.Number, Work: work})
	return h.lose(s)
}

func (h *history) stall() *history { return h.evict(time.Minute, requeue.Work{Began: h.world.Now}) }

func (h *history) progress(d time.Duration) *history {
	return h.evict(d, requeue.Work{Saved: requeue.Mark{Text: "1", At: h.world.Now.Add(d)}})
}

func (h *history) unwrapped(d time.Duration) *history { return h.evict(d, requeue.Work{}) }
