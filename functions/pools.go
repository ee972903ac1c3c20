package functions

import (
	"context"
	"errors"
	"reflect"

	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/limits"
	"github.com/reprise/reprise/requeue"
)

// decide runs the core. A decision that takes something scarce from a pool is
// made again within a write to the pools, so that two jobs cannot both take it.
func (env Env) decide(ctx context.Context, job requeue.Job, world requeue.World) (requeue.Job, error) {
	decided := requeue.Decide(job, world)
	if !world.Book(job, decided) {
		return decided, nil
	}
	_, err := env.Records.Pools.Update(ctx, func(pools *requeue.Pools) {
		world.Pools = *pools
		decided = requeue.Decide(job, world)
		world.Book(job, decided)
		*pools = world.Pools
	})
	return decided, err
}

// Outlook gives the plan that a waiting job would get now.
func (env Env) Outlook(ctx context.Context, job requeue.Job) (requeue.Plan, bool) {
	world, err := env.worldOf(ctx, job)
	if err != nil {
		return requeue.Plan{}, false
	}
	return requeue.Outlook(job, world)
}

// teachPool gives a pool a lesson. In a storm nearly all teach nothing new, and those only read.
func (env Env) teachPool(ctx context.Context, partition string, lesson func(*requeue.Pool)) error {
	pools, err := env.Records.Pools.Get(ctx)
	before, after := pools[partition], pools[partition]
	if lesson(&after); err != nil || reflect.DeepEqual(before, after) {
		return err
	}
	if pools, err = env.Records.Pools.Update(ctx, func(pools *requeue.Pools) { pools.Learn(partition, lesson) }); err != nil {
		return err
	}
	if shortage := pools[partition].Shortage; shortage != before.Shortage {
		_, err = env.Records.Shortages.Update(ctx, partition, func(h *requeue.History) { h.Note(shortage) })
	}
	return err
}

// readLimits copies into the pools what the cloud says is free, if the site file says where to ask.
func readLimits(ctx context.Context, env Env, _ events.Event) error {
	free, err := limits.Read(ctx, env.Site)
	if len(free) == 0 {
		return err
	}
	now := env.Now().UTC()
	_, failed := env.Records.Pools.Update(ctx, func(pools *requeue.Pools) {
		for name, limits := range free {
			pools.Learn(name, func(pool *requeue.Pool) { pool.Live = requeue.LiveLimits{At: now, Limits: limits} })
		}
	})
	return errors.Join(err, failed)
}
