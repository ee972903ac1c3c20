package slurm

import (
	"context"
	"regexp"
	"sync"
	"time"
)

// slurmctld sends a kill for each lost job and tries the dead node for 11 s. It has
// 82 agents for that and for launching jobs, which take their work from one queue.
// So if it hears of more losses at once, it starts no job, for anybody, until the
// last kill has an agent. A mass loss is therefore told in waves that leave two free.
const (
	agentsForKills = 80
	killTries      = 12 * time.Second
	// With more agents busy than this, a wake job brings no pass.
	agentsForWake = 50
)

// waves remembers the jobs that were lost so lately that their kills may be in flight.
type waves struct {
	sync.Mutex
	lost int
	last time.Time
}

func (w *waves) add(jobs int) {
	w.Lock()
	defer w.Unlock()
	if time.Since(w.last) > killTries {
		w.lost = 0
	}
	w.lost, w.last = w.lost+jobs, time.Now()
}

func (w *waves) recent() int {
	w.Lock()
	defer w.Unlock()
	if time.Since(w.last) > killTries {
		return 0
	}
	return w.lost
}

var agentLine = regexp.MustCompile(`(?m)^Agent (?:queue size|count): +(\d+)`)

// agentsOver returns how many agents are busy, or zero if lost jobs cannot be keeping over limit so.
// Slurm is asked, since a kill that reaches its node takes no time.
func (c *Cluster) agentsOver(ctx context.Context, limit int) (busy int) {
	if lost := c.waves.recent(); lost == 0 || lost <= limit {
		return 0
	}
	statistics, _ := c.run(ctx, "sdiag") // with no answer, nothing is held back
	for _, match := range agentLine.FindAllStringSubmatch(statistics, -1) {
		busy += number(match[1])
	}
	return busy
}

// nextWave splits dead nodes into those whose jobs fit in room, and the rest. The nodes
// of one job stay together: one left out would strand it. With every agent free, some fit.
func nextWave(dead []string, jobs []queued, room int) (now, later []string, lost int) {
	jobsOn := map[string][]int{}
	for _, node := range dead {
		jobsOn[node] = []int{}
	}
	for i, job := range jobs {
		for _, node := range job.Nodes {
			if jobsOn[node] != nil {
				jobsOn[node] = append(jobsOn[node], i)
			}
		}
	}
	counted := make([]bool, len(jobs))
	for _, first := range dead {
		var group []string
		size := 0
		for reached := []string{first}; len(reached) > 0; reached = reached[1:] {
			on, unvisited := jobsOn[reached[0]]
			if !unvisited {
				continue
			}
			delete(jobsOn, reached[0])
			group = append(group, reached[0])
			for _, i := range on {
				if !counted[i] {
					counted[i], size, reached = true, size+1, append(reached, jobs[i].Nodes...)
				}
			}
		}
		if size == 0 || lost+size <= room || lost == 0 && room == agentsForKills {
			now, lost = append(now, group...), lost+size
		} else {
			later = append(later, group...)
		}
	}
	return now, later, lost
}
