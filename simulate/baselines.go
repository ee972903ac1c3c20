package simulate

import "time"

// stockDelay is Slurm's 300 s to notice a loss and its 120 s before a requeued job may start.
const stockDelay = 7 * time.Minute

// stock tries the job's own partition for ever.
func stock(r *run) int {
	if r.pool == idle && r.lost != idle && r.now < r.lostAt+stockDelay {
		return idle
	}
	return 0
}

// greedy takes spot when there is some, and otherwise waits until only paygo can meet the deadline.
func greedy(r *run) int {
	switch {
	case r.pool != idle:
		return r.pool
	case !r.safe():
		return r.paygo
	}
	return r.spot()
}

// uniformProgress is greedy, but uses paygo whenever the work falls behind an even pace.
func uniformProgress(r *run) int {
	behind := func(at time.Duration) bool { return r.done.Hours()*r.FinishBy.Hours() < at.Hours()*r.Work.Hours()-1e-9 }
	if r.pool == r.paygo && r.now >= r.working && r.safe() && !behind(r.now+2*r.restart()) && r.spot() != idle {
		return r.spot()
	}
	// Where capacity is learnt only by trying, spot is given one round of tries after each eviction.
	none := r.spot() == idle || !r.Ideal && r.lost == r.paygo-1 && !r.evicted
	if r.pool == idle && none && behind(r.now) {
		return r.paygo
	}
	return greedy(r)
}

// safe is the baselines' safety net: there is time to try spot, lose the unsaved work and go to paygo.
func (r *run) safe() bool { return r.slack() >= 2*r.restart()+r.SaveEvery }

// spot is the first pool that is up or, where that cannot be seen, the next to try.
func (r *run) spot() int {
	if !r.Ideal {
		if r.evicted || r.pool == r.paygo {
			return 0
		}
		return (r.lost + 1) % r.paygo
	}
	for pool := range r.paygo {
		if r.has(pool) {
			return pool
		}
	}
	return idle
}
