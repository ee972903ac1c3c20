package functions

import (
	"context"
	"errors"
	"slices"

	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/requeue"
)

// sweep makes the decisions that only time has brought due, and posts the charges that a crash left.
func sweep(ctx context.Context, env Env, _ events.Event) error {
	jobs, err := env.Records.Jobs.Open(ctx)
	if err != nil {
		return err
	}
	world := requeue.World{Site: env.Site, Now: env.Now().UTC()}
	world.Pools, err = env.Records.Pools.Update(ctx, func(pools *requeue.Pools) { pools.Count(jobs) })
	// Whoever has waited longest gets a probe or scarce room first, so a probe that fails goes to the back.
	slices.SortStableFunc(jobs, func(a, b requeue.Job) int { return a.Latest().Queued.Compare(b.Latest().Queued) })
	for _, job := range jobs {
		if world.Concerns(job) || env.overtaken(ctx, job) {
			_, failed := env.Revise(ctx, job.Key, func(*requeue.Job) {})
			err = errors.Join(err, failed)
		}
		if job.State().Ended() || job.Funding.Behind() || len(job.Unsettled(env.Site.Charging)) > 0 {
			err = errors.Join(err, env.settle(ctx, job.Key))
		}
	}
	return err
}
