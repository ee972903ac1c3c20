package slurm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reprise/reprise/scheduler"
	"github.com/reprise/reprise/scheduler/slurm/slurmtest"
)

// BenchmarkRecovery times from the kill to the first line of the last job's next
// attempt, with spare nodes up and the loss known at once. Each round follows a
// second after the jobs of the last have started.
//
//	go test ./scheduler/slurm -run '^$' -bench Recovery -benchtime 9x
func BenchmarkRecovery(b *testing.B) {
	for _, size := range []struct{ jobs, nodes int }{{1, 1}, {200, 20}} {
		for _, way := range []struct {
			name          string
			conf          []string
			place, noWake bool
		}{
			{name: "adapter", place: true},
			{name: "adapter-without-wake-job", place: true, noWake: true},
			{name: "tuned-slurm", conf: []string{"SchedulerParameters=sched_interval=1", "AuthInfo=cred_expire=5"}},
		} {
			b.Run(fmt.Sprintf("jobs=%d/%s", size.jobs, way.name), func(b *testing.B) {
				l := start(b, slurmtest.Options{Conf: way.conf, Partitions: []slurmtest.Partition{
					{Name: "n", Nodes: 2 * size.nodes, CPUs: size.jobs / size.nodes},
				}})
				l.slurm.config.NoWakeJob = way.noWake
				var took []float64
				for b.Loop() {
					took = append(took, l.loseAndRecover(size.jobs, way.place).Seconds())
				}
				slices.Sort(took)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(took[0], "min-s")
				b.ReportMetric(took[len(took)/2], "median-s")
				b.ReportMetric(took[len(took)-1], "max-s")
			})
		}
	}
}

func (l *lab) loseAndRecover(count int, place bool) time.Duration {
	ctx := l.t.Context()
	l.Run("rm", "-f", "starts")
	var submitted []string
	for range count {
		submitted = append(submitted, l.Submit(`echo "$EPOCHREALTIME" >>starts; exec sleep 600`, "--mem=1", "--output=/dev/null"))
	}
	starts := func(want int) (times []string) {
		l.Await("the jobs' first lines", func() bool { times = strings.Fields(l.read("starts")); return len(times) >= want })
		expect(l.t, len(times) == want, "each job started once", len(times))
		return times
	}
	starts(count)
	time.Sleep(time.Second)
	nodes := strings.Fields(l.Run("sinfo", "--noheader", "--Node", "--states=allocated,mixed", "--format=%N"))

	l.Kill(nodes...)
	killed := time.Now()
	if place {
		must(l.t, l.slurm.Down(ctx, nodes, "evicted"))
		var jobs []scheduler.Job
		l.Await("the requeue", func() bool {
			var err error
			jobs, err = l.slurm.Jobs(ctx, submitted...)
			must(l.t, err)
			return !slices.ContainsFunc(jobs, func(job scheduler.Job) bool { return job.State != scheduler.Pending })
		})
		_, err := l.slurm.Place(ctx, jobs, scheduler.Placement{})
		must(l.t, err)
	} else {
		l.Run("scontrol", "update", "nodename="+strings.Join(nodes, ","), "state=down", "reason=evicted")
	}
	last, err := strconv.ParseFloat(slices.Max(starts(2*count)), 64)
	must(l.t, err)

	l.Run(append([]string{"scancel"}, submitted...)...)
	l.Revive(nodes...)
	l.Await("an idle cluster", func() bool { return l.Run("sinfo", "--noheader", "--format=%T") == "idle" })
	return time.UnixMicro(int64(last * 1e6)).Sub(killed)
}
