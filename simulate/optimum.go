package simulate

import (
	"math"
	"slices"
	"time"
)

// maxStates bounds the ticks of work times the ticks of slack.
const maxStates = 50_000_000

// optimum is the cheapest schedule that is on time, knowing the whole trace. Such a
// schedule saves just before each eviction and asks for nodes ahead, so only the first boot delays it.
//
// After each tick of work, cost[pool][spent] is the least that can have been
// paid by a job that did that tick in the pool, and has spent so many ticks of slack.
func (m *model) optimum(start time.Duration, traced bool) outcome {
	work, change := int(m.Work/m.tick), int(m.Changeover/m.tick)
	slack := int((m.FinishBy-m.Boot)/m.tick) - work
	if slack < change {
		return outcome{cost: m.price(m.paygo, m.Work+m.Changeover), stays: []stay{{m.paygo, m.Boot, m.Boot + m.Changeover + m.Work}}}
	}
	cost, upFor := make([][]float64, len(m.pools)), make([][]int, len(m.pools))
	for pool := range m.pools {
		cost[pool], upFor[pool] = slices.Repeat([]float64{math.Inf(1)}, slack+1), make([]int, work+slack)
		for t, ticks := 0, 0; t < work+slack; t++ {
			if ticks++; !m.up(pool, start+m.Boot+time.Duration(t)*m.tick) {
				ticks = 0
			}
			upFor[pool][t] = ticks
		}
	}
	// free is the least cost of being ready to start anywhere.
	free := make([]float64, slack+1)
	var way *choices
	if traced {
		way = &choices{slack: slack, change: change}
	}
	for done := range work {
		for pool, costs := range cost {
			each, upFor := m.price(pool, m.tick), upFor[pool][done:]
			for spent := change; spent <= slack; spent++ {
				fresh := false
				if upFor[spent] == 0 {
					costs[spent] = math.Inf(1)
				} else if anew := free[spent-change] + each*float64(change); upFor[spent] > change && anew < costs[spent]-1e-3 {
					costs[spent], fresh = anew+each, true
				} else {
					costs[spent] += each
				}
				if traced {
					way.fresh = append(way.fresh, fresh)
				}
			}
		}
		least, from := math.Inf(1), place{}
		for spent := range free {
			for pool, costs := range cost {
				if costs[spent] < least {
					least, from = costs[spent], place{int32(pool), int32(spent)}
				}
			}
			if free[spent] = least; traced {
				way.best = append(way.best, from)
			}
		}
	}
	result := outcome{cost: free[slack], onTime: true}
	if traced {
		result.stays = way.stays(m, work)
	}
	return result
}

type place struct{ pool, spent int32 }

// choices records how each least cost came about, to draw the schedule.
type choices struct {
	slack, change int
	fresh         []bool  // by work done, pool and slack spent: the job had just started there
	best          []place // by work done and slack spent: where it was cheapest to have been
}

func (c *choices) stays(m *model, work int) (stays []stay) {
	at := func(ticks int) time.Duration { return m.Boot + time.Duration(ticks)*m.tick }
	for done, spent := work-1, c.slack; done >= 0; done-- {
		from := c.best[done*(c.slack+1)+spent]
		pool := int(from.pool)
		spent = int(from.spent) - c.change
		until := at(done + 1 + int(from.spent))
		for !c.fresh[(done*len(m.pools)+pool)*(c.slack+1-c.change)+spent] {
			done--
		}
		stays = append(stays, stay{pool, at(done + spent), until})
	}
	slices.Reverse(stays)
	return stays
}
