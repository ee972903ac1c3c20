package functions

import (
	"context"
	"strings"

	"github.com/reprise/reprise/requeue"
)

// Revise changes a job's record and decides afresh, in one write.
func (env Env) Revise(ctx context.Context, key requeue.Key, change func(*requeue.Job)) (requeue.Job, error) {
	return env.Records.Jobs.Update(ctx, key, func(job *requeue.Job) error {
		change(job)
		world, err := env.worldOf(ctx, *job)
		if err == nil {
			*job = requeue.Decide(*job, world)
		}
		return err
	})
}

func (env Env) worldOf(ctx context.Context, job requeue.Job) (world requeue.World, err error) {
	world = requeue.World{Site: env.Site, Now: env.Now().UTC()}
	if world.Pools, err = env.Records.Pools.Get(ctx); err != nil {
		return world, err
	}
	// Only a lost task of an array with --max-cost needs to know what the others spend.
	id := job.Key.ID()
	if job.Options().MaxCost == 0 || !strings.Contains(id, "_") || !job.MayNeedPlan() {
		return world, nil
	}
	tasks, err := env.Records.Jobs.Array(ctx, id)
	for _, task := range tasks {
		if task.Key != job.Key && task.Submission.UID == job.Submission.UID {
			world.Funds.Siblings += task.Committed(env.Site, world.Now)
		}
	}
	return world, err
}
