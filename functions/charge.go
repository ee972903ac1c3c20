package functions

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/charging/ledger"
	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/requeue"
)

// charge settles the attempts that an event has ended or shed new light on.
func charge(ctx context.Context, env Env, e events.Event) error {
	if e.Type() == events.AttemptEnded || e.Type() == events.JobEnded {
		return env.settle(ctx, requeue.Key(e.Subject()))
	}
	node, err := env.Records.Nodes.Get(ctx, e.Subject())
	if err != nil {
		return err
	}
	for _, tenant := range node.Tenants {
		if tenant.Until.After(e.Time().Add(-requeue.LateEvidence)) {
			if err := env.settle(ctx, tenant.Job); err != nil {
				return err
			}
		}
	}
	return nil
}

// settle makes the ledger agree with the job's record, and then closes a finished job.
func (env Env) settle(ctx context.Context, key requeue.Key) error {
	for {
		job, revision, err := env.Records.Jobs.Get(ctx, key)
		if err != nil {
			return err
		}
		if !job.Open(env.Site.Charging) {
			return env.Records.Jobs.Close(ctx, key)
		}
		owed := job.Unsettled(env.Site.Charging)
		if len(owed) == 0 {
			return nil
		}
		for _, attempt := range owed {
			if err := env.post(ctx, job, attempt, revision); err != nil {
				return err
			}
		}
	}
}

func (env Env) post(ctx context.Context, job requeue.Job, attempt requeue.Attempt, revision uint64) error {
	settlement := ledger.Settlement{
		Job: string(job.Key), JobID: job.Key.ID(), Attempt: attempt.Number,
		Owner: job.Submission.Owner, Project: job.Submission.Project, Currency: env.Site.Currency,
		Usage: attempt.Usage(), Charge: attempt.Charge(env.Site.Charging), Revision: revision,
	}
	if _, err := env.Ledger.Settle(ctx, settlement); err != nil {
		return err
	}
	posted := events.New(ctx, events.Sender{Role: events.Service}, events.ChargePosted, string(job.Key), env.Now(), settlement)
	posted.Cloud.SetID(fmt.Sprint(job.Key, " ", attempt.Number, " ", settlement.Charge))
	if err := env.Bus.Publish(ctx, posted); err != nil {
		return err
	}
	_, err := env.Records.Jobs.Update(ctx, job.Key, func(job *requeue.Job) error {
		job.Attempt(attempt.Number).Posted = &settlement.Charge
		return nil
	})
	return err
}
