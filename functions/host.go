package functions

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/events"
)

// Host runs the table in this process until ctx ends.
func (env Env) Host(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return env.Bus.Consume(ctx, env.Dispatch) })
	for _, f := range Table {
		if f.Every > 0 {
			group.Go(func() error { env.tick(ctx, f); return nil })
		}
	}
	return group.Wait()
}

// HostOnCluster runs the timers that a Function App leaves out, until ctx ends.
func (env Env) HostOnCluster(ctx context.Context) {
	var timers sync.WaitGroup
	for _, f := range Table {
		if f.OnCluster {
			timers.Go(func() { env.tick(ctx, f) })
		}
	}
	timers.Wait()
}

func (env Env) tick(ctx context.Context, f Function) {
	// A site with short waits, such as a drill, needs its timers fired sooner.
	every := min(f.Every, max(100*time.Millisecond, time.Duration(env.Site.Policy.MaxWait)/10))
	for {
		if err := f.Call(ctx, env, events.Event{}); err != nil && ctx.Err() == nil {
			slog.Warn("a timed function failed and will run again", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(every):
		}
	}
}
