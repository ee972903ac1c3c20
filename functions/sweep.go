package functions

import (
	"context"
	"errors"

	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/requeue"
)

// sweep makes the decisions that only time has brought due, and posts the charges that a crash left.
func sweep(ctx context.Context, env Env, _ events.Event) error {
	jobs, err := env.Records.Jobs.Open(ctx)
	for _, job := range jobs {
		if job.MayNeedPlan() || env.overtaken(ctx, job) {
			_, failed := env.Revise(ctx, job.Key, func(*requeue.Job) {})
			err = errors.Join(err, failed)
		}
		if job.State().Ended() || job.Funding.Behind() || len(job.Unsettled(env.Site.Charging)) > 0 {
			err = errors.Join(err, env.settle(ctx, job.Key))
		}
	}
	return err
}
