package builtin

import (
	"slices"
	"time"

	"github.com/reprise/reprise/scheduler"
)

// queue makes the job wait for its next attempt.
func (c *Cluster) queue(j *job, delay time.Duration) {
	now := c.config.Now()
	j.Attempt++
	j.State, j.outcome, j.again = scheduler.Pending, "", false
	j.Nodes, j.CPUs, j.starved = nil, 0, nil
	j.Submitted, j.Eligible, j.Started, j.Ended = now, now.Add(delay), time.Time{}, time.Time{}
	c.explain(j)
}

// explain says in Slurm's words why a job waits, and returns the partitions
// that it is due to ask for nodes.
func (c *Cluster) explain(j *job) (due []Partition) {
	fitting := c.fitting(j)
	j.Unfit = len(fitting) == 0
	reason := "None"
	switch {
	case j.Held:
		reason = "JobHeldUser"
	case j.Unfit:
		reason = "PartitionConfig"
	case c.config.Now().Before(j.Eligible):
		reason = "BeginTime"
	default:
		due = slices.DeleteFunc(fitting, func(p Partition) bool { return slices.Contains(j.starved, p.Name) })
		if len(due) == 0 {
			reason = "Resources"
		}
	}
	if j.Reason != reason {
		j.Reason = reason
		hint(c.changed)
	}
	return due
}

// request is a job's call for nodes, which is answered outside the lock.
type request struct {
	job       *job
	partition Partition
	shown     scheduler.Job
}

func (c *Cluster) requests() (requests []request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	for _, j := range c.jobs {
		if j.State != scheduler.Pending {
			continue
		}
		if due := c.explain(j); len(due) > 0 {
			shown := j.shown()
			shown.Partition = due[0].Name
			requests = append(requests, request{j, due[0], shown})
		}
	}
	return requests
}

func (c *Cluster) answer(r request, boot Boot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	j := r.job
	if j.State != scheduler.Pending || !slices.Contains(c.explain(j), r.partition) {
		return // it was cancelled, moved or delayed meanwhile
	}
	defer hint(c.changed)
	defer hint(c.wake)
	if boot == NoCapacity {
		j.starved = append(j.starved, r.partition.Name)
		return
	}
	j.State, j.Partition, j.Reason = scheduler.Booting, r.partition.Name, ""
	j.boot, j.bootEnds = boot, c.config.Now().Add(c.config.BootTime)
	for range j.nodesIn(r.partition) {
		n := c.newNode(r.partition, j)
		j.allocated, j.Nodes, j.CPUs = append(j.allocated, n), append(j.Nodes, n.Name), j.CPUs+n.CPUs
	}
}

// advance takes every step that time or a process's exit has made due.
func (c *Cluster) advance() {
	now := c.config.Now()
	for _, j := range c.jobs {
		switch {
		case j.State == scheduler.Booting && !now.Before(j.bootEnds):
			c.finishBoot(j)
		case j.State == scheduler.Running && j.process.over() && !j.unreachable():
			outcome := scheduler.Completed
			if j.process.status != 0 {
				outcome = scheduler.Failed
			}
			c.end(j, outcome, false)
			c.release(j)
		case j.State == scheduler.Running && j.Needs.TimeLimit > 0 && now.Sub(j.Started) >= j.Needs.TimeLimit:
			c.end(j, scheduler.Timeout, false)
		case j.State == scheduler.Completing && (j.process == nil || j.process.over()) && !j.unreachable():
			c.release(j)
		default:
			continue
		}
		hint(c.changed)
	}
}

// unreachable reports whether one of the job's nodes is dead and not yet
// declared so. Until it is, the controller waits to hear from it.
func (j *job) unreachable() bool {
	return slices.ContainsFunc(j.allocated, func(n *node) bool { return n.vanished && !n.Down })
}

func (c *Cluster) finishBoot(j *job) {
	now := c.config.Now()
	failed := false
	for _, n := range j.allocated {
		n.Booting = false
		if j.boot == Refuses || n.vanished {
			n.Down, n.BootFailed, n.Reason, n.Since = true, true, "ResumeTimeout reached", now
			failed = true
		} else {
			n.Booted = now
		}
	}
	if failed {
		c.end(j, scheduler.NodeFail, j.Requeue)
		return
	}
	j.State, j.Started = scheduler.Running, now
	j.process = c.launch(j)
}

// end decides the attempt's outcome, and starts to clean up after it.
func (c *Cluster) end(j *job, outcome scheduler.State, again bool) {
	j.State, j.outcome, j.again, j.Ended, j.Reason = scheduler.Completing, outcome, again, c.config.Now(), ""
	if j.process != nil {
		j.process.terminate(c.config.KillWait)
	}
	hint(c.wake)
}

// release follows once nothing of the attempt is left.
func (c *Cluster) release(j *job) {
	j.State = j.outcome
	c.endings = append(c.endings, j.shown())
	if j.process != nil {
		j.status = j.process.status
	}
	for _, n := range j.allocated {
		n.job, n.Booting, n.Off = nil, false, true
	}
	j.process, j.allocated = nil, nil
	if j.again {
		c.queue(j, c.config.RequeueDelay)
		if j.cancelNext {
			c.end(j, scheduler.Cancelled, false)
		}
	}
}
