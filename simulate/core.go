package simulate

import (
	"slices"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/requeue"
)

// core plays the scheduler, the job's wrapper and the functions around requeue.Decide.
type core struct {
	job   requeue.Job
	world requeue.World
	// in is the pool in which the record's latest attempt has nodes, or has asked for them.
	in int
}

var epoch = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func newCore(m *model) *core {
	options := requeue.Options{FinishBy: epoch.Add(m.FinishBy), NoFallback: len(m.Spot) == 1, Fallback: []string{m.Spot[0].Partition.Size.Name}}
	for _, p := range m.Spot[1:] {
		options.Fallback = append(options.Fallback, p.Partition.Size.Name)
	}
	c := &core{in: idle, world: requeue.World{Site: m.Site, Now: epoch}}
	c.job = requeue.Job{Key: requeue.NewKey("1", epoch), Submission: requeue.Submission{
		Seen: epoch, Requeue: true, Options: options, Needs: catalog.Needs{Nodes: m.Nodes, TimeLimit: m.Work},
	}}
	c.enqueue(m.Spot[0].Partition.Name)
	return c
}

func (c *core) latest() *requeue.Attempt { return &c.job.Attempts[len(c.job.Attempts)-1] }

func (c *core) enqueue(partition string) {
	number := c.job.Latest().Number + 1
	c.job.Attempt(number).Sighting = requeue.Sighting{Number: number, Seen: c.world.Now, Queued: c.world.Now, Partition: partition}
	c.in = idle
}

func (c *core) end(exit requeue.Exit) {
	a := c.latest()
	a.Exit, a.Ended = exit, c.world.Now
	c.enqueue(a.Partition)
	// Each attempt reports its work left, so the older ones only slow a decision down.
	const recent = 8
	if n := len(c.job.Attempts); n > recent+2 {
		drop := 1
		if !c.job.Attempts[1].Started.IsZero() && !slices.ContainsFunc(c.job.Attempts[2:], func(a requeue.Attempt) bool { return !a.Started.IsZero() }) {
			drop = 2
		}
		c.job.Attempts = slices.Delete(c.job.Attempts, drop, drop+1)
	}
}

func (c *core) choose(r *run) int {
	c.world.Now = epoch.Add(r.now)
	if news := c.observe(r); news || !c.quiet(r) {
		c.decide()
	}
	if a := c.latest(); a.Recall != nil && c.world.Now.Before(a.Recall.Until) {
		a.Work.Saved.At, a.Work.Ready = c.world.Now, c.world.Now
		c.end(requeue.Requeued)
		c.decide()
	}
	a := c.latest()
	if !a.Waiting() {
		return c.in
	}
	if plan := a.Plan; plan != nil {
		if a.Partition = plan.Partition; plan.Stopped || plan.Held || plan.NotBefore.After(c.world.Now) {
			return idle
		}
	}
	to := slices.IndexFunc(r.pools, func(p Pool) bool { return p.Partition.Name == a.Partition })
	if r.Ideal && !r.has(to) {
		return idle
	}
	c.in, a.Nodes = to, []string{a.Partition}
	return to
}

// quiet spares the core the ticks at which nothing has happened and none of its thresholds is near.
func (c *core) quiet(r *run) bool {
	a, slack := c.latest(), r.slack()-(r.done-r.saved)
	switch c.in {
	case idle:
		return a.Plan != nil && a.Plan.Held && (r.Ideal || a.Plan.NotBefore.After(c.world.Now)) &&
			slack > 2*(r.restart()+r.SaveEvery)+(r.Work-r.done)/5
	case r.paygo:
		return slack < 2*r.restart() || r.done > r.saved || r.now < r.working || r.spot() == idle
	}
	return r.Ideal || slack > r.restart()+r.SaveEvery
}

func (c *core) decide() {
	decided := requeue.Decide(c.job, c.world)
	c.world.Book(c.job, decided)
	c.job = decided
}

// observe tells the record and the pools what the last tick brought, and reports whether it was a loss or a change in capacity.
func (c *core) observe(r *run) (news bool) {
	now, a := c.world.Now, c.latest()
	if r.Ideal {
		// It is as if other jobs tried every pool all the time.
		for pool, p := range r.Spot {
			c.world.Pools.Learn(p.Partition.Name, func(known *requeue.Pool) {
				if news = news || known.Shortage.Lasts() == r.has(pool); r.has(pool) {
					known.Supply(now, 0)
				} else {
					known.FailBoot(now, requeue.NoCapacity)
				}
			})
		}
	}
	if c.in == idle {
		return news
	}
	if a.Started.IsZero() && r.now >= r.booted && (r.pool != idle || r.evicted) {
		a.Started = epoch.Add(r.booted)
		c.world.Pools.Learn(a.Partition, func(p *requeue.Pool) { p.Supply(a.Started, a.Waited()) })
		c.world.Pools.Count([]*requeue.Job{&c.job})
	}
	if !a.Started.IsZero() {
		a.Work.Began = epoch.Add(min(r.now, r.working))
		a.Work.Estimate = requeue.Estimate{Left: r.Work - r.brought, At: a.Work.Began}
		if kept := r.saved - r.brought; kept > 0 {
			a.Work.Saved = requeue.Mark{Text: "saved", At: a.Work.Began.Add(kept)}
		}
	}
	if r.pool != idle {
		return news && r.pool == r.paygo
	}
	c.world.Pools.Learn(a.Partition, func(p *requeue.Pool) {
		if r.evicted {
			p.Evict(requeue.Eviction{At: now, Ran: now.Sub(a.Started)})
		} else {
			p.FailBoot(now, requeue.NoCapacity)
		}
	})
	c.end(requeue.NodeLost)
	c.world.Pools.Count(nil)
	return true
}
