package functions

import (
	"context"
	"errors"

	"github.com/reprise/reprise/charging"
	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/requeue"
)

// requeueing keeps a live job's record, and so its plan, up to date.
func requeueing(ctx context.Context, env Env, e events.Event) error {
	if e.Sender.Role == events.Scheduler {
		return env.observe(ctx, e)
	}
	report, err := events.Data[requeue.Report](e)
	if err != nil {
		return err
	}
	if report.Attempt < 1 {
		return errNoAttempt
	}
	_, err = env.Revise(ctx, requeue.Key(e.Subject()), func(job *requeue.Job) { job.Hear(report) })
	return err
}

// completion records that the scheduler has finished with a job.
// If the loss of a node turns out to have come first, the job is revived.
func completion(ctx context.Context, env Env, e events.Event) error { return env.observe(ctx, e) }

var errNoAttempt = events.Permanent(errors.New("the event names no attempt"))

func (env Env) observe(ctx context.Context, e events.Event) error {
	seen, err := events.Data[requeue.Observation](e)
	if err != nil {
		return err
	}
	key := requeue.Key(e.Subject())
	evidence := map[int][]requeue.Loss{}
	for _, s := range seen.Attempts {
		if s.Number < 1 {
			return errNoAttempt
		}
		if evidence[s.Number], err = env.lossesUnder(ctx, key, s); err != nil {
			return err
		}
		// The pool learns first, since the decision depends on it.
		if s.BootFailed() {
			if err := env.teachPool(ctx, s.Partition, func(pool *requeue.Pool) { pool.FailBoot(s.Ended, requeue.Unexplained) }); err != nil {
				return err
			}
		}
	}
	job, err := env.Revise(ctx, key, func(job *requeue.Job) {
		job.Observe(seen)
		for number, losses := range evidence {
			job.Attempt(number).Witness(losses...)
		}
	})
	if err != nil {
		return err
	}
	for _, s := range seen.Attempts {
		if a := job.Attempt(s.Number); !a.Started.IsZero() {
			err = errors.Join(err, env.teachPool(ctx, a.Partition, func(pool *requeue.Pool) {
				if pool.Supply(a.Started, a.Waited()); a.Outcome() == charging.Evicted {
					pool.Evict(requeue.Eviction{At: a.Stopped(), Ran: a.Ran()})
				}
			}))
		}
	}
	return err
}

// lossesUnder returns what is known of an ended attempt's nodes, and leaves
// word with each so that later evidence finds the attempt.
func (env Env) lossesUnder(ctx context.Context, key requeue.Key, s requeue.Sighting) (losses []requeue.Loss, err error) {
	tenant, ok := s.Tenancy(key)
	if !ok {
		return nil, nil
	}
	for _, name := range s.Nodes {
		node, err := env.updateNode(ctx, name, func(node *requeue.Node) { node.Host(tenant) })
		if err != nil {
			return nil, err
		}
		losses = append(losses, node.LossesOf(tenant)...)
	}
	return losses, nil
}
