package simulate

import "time"

// idle is the pool of a job that has no node and has asked for none.
const idle = -1

// A policy says which pool the job should be in for the next tick.
type policy func(*run) int

// stay is a time that the job was billed for in one pool.
type stay struct {
	pool        int
	from, until time.Duration
}

type outcome struct {
	cost   float64
	onTime bool
	// givenUp means that the work was never finished.
	givenUp bool
	stays   []stay
}

// run is one job on its way. Its times count from its submission.
type run struct {
	*model
	outcome
	start, now time.Duration
	// done is the work so far, of which saved would outlive an eviction.
	done, saved time.Duration
	// brought is the work that it had done when it came to this pool.
	brought time.Duration

	pool int
	// booted is when the node comes, and working when its changeover ends.
	booted, working time.Duration
	// lost is the pool that last refused or evicted the job, and lostAt when.
	lost    int
	lostAt  time.Duration
	evicted bool
}

// patience is how many deadlines long a run may be before it is given up.
const patience = 20

func (r *run) play(choose policy) outcome {
	for ; r.done < r.Work && r.now < patience*max(r.FinishBy, r.Work+r.restart()); r.now += r.tick {
		if r.pool != idle && r.now >= r.booted && !r.has(r.pool) {
			r.lost, r.lostAt, r.evicted = r.pool, r.now, r.now > r.booted
			r.pool, r.done = idle, r.saved
		}
		if to := choose(r); to != r.pool {
			r.move(to)
		}
		if r.pool != idle && r.now >= r.booted {
			r.work()
		}
	}
	r.givenUp = r.done < r.Work
	r.onTime = !r.givenUp && r.now <= r.FinishBy
	return r.outcome
}

func (r *run) has(pool int) bool { return r.up(pool, r.start+r.now) }

// move saves first, as a job that leaves of its own accord can.
func (r *run) move(to int) {
	r.saved, r.brought, r.pool = r.done, r.done, to
	r.booted = r.now + r.Boot
	r.working = r.booted + r.Changeover
	if to != idle && r.Boot == 0 && !r.has(to) {
		if r.pool = idle; !r.Ideal {
			r.lost, r.lostAt, r.evicted = to, r.now+r.tick, false
		}
	}
}

func (r *run) work() {
	if r.now == r.booted {
		r.stays = append(r.stays, stay{pool: r.pool, from: r.now})
	}
	r.stays[len(r.stays)-1].until = r.now + r.tick
	r.cost += r.price(r.pool, r.tick)
	if r.now >= r.working {
		if r.done += r.tick; r.done-r.saved >= r.SaveEvery {
			r.saved = r.done
		}
	}
}

func (r *run) slack() time.Duration { return r.FinishBy - r.now - (r.Work - r.done) }
