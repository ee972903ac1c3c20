package checkpoint

import (
	"context"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// workers is how many transfers run at once. Each holds about one pack in memory.
func workers() int { return min(max(4, runtime.GOMAXPROCS(0)), 8) }

// inParallel calls do for each index below n, until one call fails.
func inParallel(ctx context.Context, n int, do func(i int) error) error {
	return withWorkers(ctx, workers(), n, func(_, i int) error { return do(i) })
}

// withWorkers is inParallel for calls that keep state for each worker.
// A failure does not cancel the calls under way: a pack that other blocks count on must still arrive.
func withWorkers(ctx context.Context, workers, n int, do func(worker, i int) error) error {
	var group errgroup.Group
	var next atomic.Int64
	for worker := range min(workers, n) {
		group.Go(func() (err error) {
			for i := int(next.Add(1)) - 1; i < n && err == nil; i = int(next.Add(1)) - 1 {
				if err = ctx.Err(); err == nil {
					err = do(worker, i)
				}
				if err != nil {
					next.Store(int64(n))
				}
			}
			return err
		})
	}
	return group.Wait()
}
