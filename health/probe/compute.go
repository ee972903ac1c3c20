package probe

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise/reprise/health"
)

// onEachCPU runs work on all the CPUs at once, pinned, so that none escapes its test.
func onEachCPU(work func(i, cpu int)) {
	var allowed unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed)
	var workers sync.WaitGroup
	for i, cpu := 0, 0; i < runtime.NumCPU(); cpu++ {
		if i < allowed.Count() && !allowed.IsSet(cpu) {
			continue
		}
		index := i
		workers.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			var only unix.CPUSet
			only.Set(cpu)
			if unix.SchedSetaffinity(0, &only) == nil { // where it is refused, the work runs unpinned
				defer unix.SchedSetaffinity(0, &allowed) //nolint:errcheck // it was this a moment ago
			}
			work(index, cpu)
		})
		i++
	}
	workers.Wait()
}

// repeats is how often a benchmark runs. The best counts, since a booting node has other work.
const repeats = 3

// solve has every CPU solve a dense linear system, and checks each answer as HPL does.
func (n Node) solve(ctx context.Context) health.Result {
	order := n.Settings.SolveOrder
	system := randomSystem(order)
	speeds, wrong := make([]float64, runtime.NumCPU()), make([]int, runtime.NumCPU())
	onEachCPU(func(i, cpu int) {
		wrong[i] = -1
		for range repeats {
			work := system.clone()
			began := time.Now()
			x := work.solve(ctx)
			if x == nil {
				return
			}
			speeds[i] = max(speeds[i], 2*math.Pow(float64(order), 3)/3/1e9/time.Since(began).Seconds())
			if !system.solvedBy(x) {
				wrong[i] = cpu
			}
		}
	})
	if cpu := slices.Max(wrong); cpu >= 0 {
		return health.Result{Metric: health.Solve}.Mark(health.Fail, "%s on CPU %d", health.WrongAnswer, cpu)
	}
	if ctx.Err() != nil {
		return stopped(ctx, health.Solve)
	}
	return n.Standard.Grade(health.Measured(health.Solve, sum(speeds), "GFLOPS"))
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

// equations holds the rows of A, each followed by its b.
type equations [][]float64

func randomSystem(order int) equations {
	random := rand.New(rand.NewPCG(1, 2))
	rows := make(equations, order)
	for i := range rows {
		rows[i] = make([]float64, order+1)
		for j := range rows[i] {
			rows[i][j] = random.Float64() - 0.5
		}
	}
	return rows
}

func (e equations) clone() equations {
	rows := make(equations, len(e))
	for i, row := range e {
		rows[i] = slices.Clone(row)
	}
	return rows
}

// solve eliminates in place, with partial pivoting. It is not a library's, since
// those spread over threads, and a wrong answer must be one CPU's.
func (e equations) solve(ctx context.Context) []float64 {
	order := len(e)
	for k := range order {
		if ctx.Err() != nil {
			return nil
		}
		for i := k + 1; i < order; i++ {
			if math.Abs(e[i][k]) > math.Abs(e[k][k]) {
				e[i], e[k] = e[k], e[i]
			}
		}
		pivot := e[k][k:]
		for _, row := range e[k+1:] {
			row = row[k:][:len(pivot)]
			factor := row[0] / pivot[0]
			for j, value := range pivot {
				row[j] -= factor * value
			}
		}
	}
	x := make([]float64, order)
	for i := order - 1; i >= 0; i-- {
		rest := e[i][order]
		for j := i + 1; j < order; j++ {
			rest -= e[i][j] * x[j]
		}
		x[i] = rest / e[i][i]
	}
	return x
}

// solvedBy applies HPL's test: |Ax-b| / (eps (|A| |x| + |b|) n) is under 16. A NaN fails it.
func (e equations) solvedBy(x []float64) bool {
	var residual, normA, normX, normB float64
	for i, row := range e {
		b, weight := row[len(x)], 0.0
		miss := -b
		for j, value := range x {
			miss += row[j] * value
			weight += math.Abs(row[j])
		}
		residual, normA = max(residual, math.Abs(miss)), max(normA, weight)
		normX, normB = max(normX, math.Abs(x[i])), max(normB, math.Abs(b))
	}
	return residual/(0x1p-53*(normA*normX+normB)*float64(len(x))) < 16
}

// triad runs STREAM's last kernel on all CPUs together, each on its own arrays, which are far larger than its cache.
func (n Node) triad(ctx context.Context) health.Result {
	const arrays, word, passes = 3, 8, 4
	defer debug.FreeOSMemory() // HPL, which may come next, wants nearly all of it
	cpus := runtime.NumCPU()
	memory, _ := system()
	length := int(min(96*mib, memory*mib/4/int64(cpus)) / arrays / word)
	a, b, c := make([][]float64, cpus), make([][]float64, cpus), make([][]float64, cpus)
	onEachCPU(func(i, _ int) { // memory belongs to the CPU that touches it first
		a[i], b[i], c[i] = slices.Repeat([]float64{1}, length), slices.Repeat([]float64{2}, length), slices.Repeat([]float64{5}, length)
	})
	best := 0.0
	for range repeats {
		if ctx.Err() != nil {
			return stopped(ctx, health.Triad)
		}
		began := time.Now()
		onEachCPU(func(i, _ int) {
			a, b, c := a[i][:length], b[i][:length], c[i][:length]
			for range passes {
				for j := range a {
					a[j] = b[j] + 3*c[j]
				}
			}
		})
		best = max(best, float64(cpus*length*arrays*word*passes)/1e6/time.Since(began).Seconds())
	}
	r := health.Measured(health.Triad, best, "MB/s")
	for _, sums := range a {
		if slices.ContainsFunc(sums, func(value float64) bool { return value != 17 }) {
			r = r.Mark(health.Fail, health.WrongAnswer)
		}
	}
	return n.Standard.Grade(r)
}
