package functions

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/reprise/reprise/charging/ledger"
	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/requeue"
)

// sweep makes the decisions that only time has brought due, and posts the charges that a crash left.
// A job with nothing due costs no call to NATS.
func sweep(ctx context.Context, env Env, _ events.Event) error {
	jobs, err := env.Records.Census.Take(ctx)
	if err != nil {
		return err
	}
	world := requeue.World{Site: env.Site, Now: env.Now().UTC()}
	if world.Pools, err = env.Records.Pools.Update(ctx, func(pools *requeue.Pools) { pools.Count(jobs) }); err != nil {
		return err
	}
	if err := env.Ledger.View(ctx, func(*ledger.Books) {}); err != nil {
		return err
	}
	// Whoever has waited longest gets a probe or scarce room first, so a probe that fails goes to the back.
	slices.SortStableFunc(jobs, func(a, b *requeue.Job) int { return queued(a).Compare(queued(b)) })
	var first error
	for _, job := range jobs {
		err := env.Ledger.Glance(ctx, func(books *ledger.Books) { world.Funds = env.fundsOf(*job, books) })
		if err == nil && (world.Concerns(*job) && outdated(*job, world) || job.Overtaken(world)) {
			if _, err = env.Revise(ctx, job.Key, func(*requeue.Job) {}); err == nil {
				world.Pools, err = env.Records.Pools.Get(ctx)
			}
		}
		if job.State().Ended() || job.Funding.Behind() || len(job.Unsettled(env.Site.Charging)) > 0 {
			err = errors.Join(err, env.settle(ctx, job.Key))
		}
		if first == nil {
			first = err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return first
}

func queued(job *requeue.Job) time.Time {
	if len(job.Attempts) == 0 {
		return time.Time{}
	}
	return job.Attempts[len(job.Attempts)-1].Queued
}

// outdated reports whether deciding now would change the job or take something from a pool.
func outdated(job requeue.Job, world requeue.World) bool {
	decided := requeue.Decide(job, world)
	world.Pools = maps.Clone(world.Pools)
	return world.Book(job, decided) || !reflect.DeepEqual(job, decided)
}

// retire keeps the records from growing with history. The ledger is kept for ever.
func retire(ctx context.Context, env Env, _ events.Event) error {
	return env.Records.Retire(ctx, env.Now().Add(-time.Duration(env.Site.Service.KeepJobs)))
}
