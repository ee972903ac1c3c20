// Package probe runs the checks on the node that it is on. It needs no service.
package probe

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/health"
)

// Node is this machine, with the checks that are configured on it.
type Node struct {
	// Name is its name in the scheduler.
	Name     string
	Standard health.Standard
	Settings catalog.Health
	// LeastMemoryMiB is the scheduler's definition, where that is known.
	LeastMemoryMiB int64
	// OwnJob is a job that the checks are themselves part of.
	OwnJob string
}

// check is one step of a suite. One that does not apply to the node says why.
type check struct {
	metric health.Metric
	run    func(context.Context) []health.Result
	skip   string
}

func one(run func(context.Context) health.Result) func(context.Context) []health.Result {
	return func(ctx context.Context) []health.Result { return []health.Result{run(ctx)} }
}

func (n Node) suite(suite health.Task) []check {
	checks := []check{
		{metric: health.Solve, run: one(n.solve)},
		{metric: health.CPUs, run: one(n.cpus)},
		{metric: health.Memory, run: one(n.memory)},
		{metric: health.InfiniBand, run: one(n.infiniBand), skip: n.withoutRDMA()},
		{metric: health.Triad, run: one(n.triad)},
		{metric: health.Scratch, run: one(n.scratch)},
		{metric: health.GPUs, run: n.gpus, skip: n.withoutGPUs()},
	}
	ownLinpack := slices.ContainsFunc(n.Settings.Checks, func(c catalog.Check) bool {
		return c.Kind == "hpl" || c.Kind == "linpack" || c.Kind == "hpcc"
	})
	if suite == health.Full && !ownLinpack {
		checks = append(checks, check{metric: health.HPCC, run: n.hpcc})
	}
	for i, c := range checks {
		if slices.Contains(n.Settings.Skip, string(c.metric)) {
			checks[i].skip = "the site file skips it"
		}
	}
	for _, c := range n.Settings.Checks {
		if suite == health.Full || c.Quick {
			checks = append(checks, check{metric: health.Metric(c.Name), run: func(ctx context.Context) []health.Result { return n.configured(ctx, c) }})
		}
	}
	return checks
}

// Check runs the node's own part of a suite, within the suite's limit.
func (n Node) Check(ctx context.Context, suite health.Task) health.Report {
	limit := n.Settings.QuickLimit
	if suite == health.Full {
		limit = n.Settings.FullLimit
	}
	ctx, stop := n.guard(ctx, limit)
	defer stop()
	var results []health.Result
	var skipped []string
	for _, c := range n.suite(suite) {
		switch {
		case c.skip != "":
			skipped = append(skipped, fmt.Sprintf("%s: %s", c.metric, c.skip))
		case ctx.Err() != nil:
			results = append(results, stopped(ctx, c.metric))
		default:
			results = append(results, c.run(ctx)...)
		}
	}
	report := n.Report(results)
	report.Skipped = skipped
	return report
}

// Report dates and signs results.
func (n Node) Report(results []health.Result) health.Report {
	return health.Report{Node: n.Name, Size: n.Standard.Name, Time: time.Now().UTC()}.With(results)
}

func stopped(ctx context.Context, metric health.Metric) health.Result {
	return health.Undecided(metric, "stopped: %v", context.Cause(ctx))
}

var errJob = errors.New("a job is on the node, and benchmarks never run beside one")

func within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("it did not end within %s", limit.Round(time.Second)))
}

// guard ends the context at the limit, or as soon as there is a job on the node.
func (n Node) guard(ctx context.Context, limit catalog.Duration) (context.Context, context.CancelFunc) {
	ctx, stop := within(ctx, time.Duration(limit))
	ctx, abort := context.WithCancelCause(ctx)
	// Each step of a Slurm job listens on a socket named NODE_JOB.STEP.
	steps := regexp.MustCompile(`(?m)/` + regexp.QuoteMeta(n.Name) + `_(\d+)\.\d+(?:\.\d+)?$`)
	look := func() {
		sockets, _ := os.ReadFile("/proc/net/unix") // where it is missing, the drain alone keeps jobs away
		for _, step := range steps.FindAllSubmatch(sockets, -1) {
			if string(step[1]) != n.OwnJob {
				abort(errJob)
			}
		}
	}
	look()
	go func() {
		for tick := time.Tick(time.Second); ctx.Err() == nil; {
			select {
			case <-ctx.Done():
			case <-tick:
				look()
			}
		}
	}()
	return ctx, stop
}
