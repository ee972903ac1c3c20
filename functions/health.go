package functions

import (
	"context"
	"errors"
	"log/slog"
	"strconv"

	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/health"
	"github.com/reprise/reprise/requeue"
)

// checking keeps what agents report, and marks the nodes on which jobs fail suspiciously.
func checking(ctx context.Context, env Env, e events.Event) error {
	if e.Type() != events.HealthReported {
		return env.suspect(ctx, e)
	}
	answer, err := events.Data[health.Answer](e)
	if err != nil {
		return err
	}
	answer.Node, answer.Time = e.Subject(), e.Time()
	if answer.Round > 0 {
		_, err = env.Records.Health.Nodes.Update(ctx, answer.Node, func(node *health.Node) { node.Hear(answer) })
		return err
	}
	world, err := env.Checkable(ctx)
	if err != nil {
		return err
	}
	answer.Run = "gate-" + strconv.FormatInt(answer.Time.UnixNano(), 36)
	return env.Records.Health.Conclude(ctx, func(fleet *health.Fleet) ([]health.Report, error) {
		return logged([]health.Report{fleet.Admit(answer.Report, world)}), nil
	})
}

// Checkable returns the nodes that run checks, as the connector last saw them.
func (env Env) Checkable(ctx context.Context) (health.World, error) {
	roster, err := env.Records.Health.Roster.Get(ctx)
	return health.World{Site: env.Site, Now: env.Now().UTC(), Roster: roster}, err
}

func (env Env) suspect(ctx context.Context, e events.Event) error {
	seen, err := events.Data[requeue.Observation](e)
	if err != nil || len(seen.Attempts) == 0 {
		return err
	}
	attempt := seen.Attempts[len(seen.Attempts)-1]
	if attempt.Exit != requeue.Failed {
		return nil
	}
	world, err := env.Checkable(ctx)
	if err != nil {
		return err
	}
	var suspects []string
	for _, name := range attempt.Nodes {
		if _, checks := world.Roster[name]; !checks {
			continue
		}
		suspicious := false
		if _, err := env.Records.Health.Nodes.Update(ctx, name, func(node *health.Node) {
			suspicious = node.NoteFailure(attempt.Ended, len(attempt.Nodes) > 1)
		}); err != nil {
			return err
		}
		if suspicious {
			suspects = append(suspects, name)
		}
	}
	if len(suspects) > 0 {
		_, err = env.Records.Health.Fleet.Update(ctx, func(fleet *health.Fleet) { fleet.Suspect(suspects, attempt.Ended) })
	}
	return err
}

// surveying moves the checks on, begins those that are due, and wakes each agent that owes an answer.
func surveying(ctx context.Context, env Env, _ events.Event) error {
	var orders map[string]health.Order
	err := env.Records.Health.Conclude(ctx, func(fleet *health.Fleet) (reports []health.Report, err error) {
		world, err := env.Checkable(ctx)
		if err != nil {
			return nil, err
		}
		world.Nodes = map[string]health.Node{}
		for _, survey := range fleet.Surveys {
			for _, name := range survey.Nodes {
				if world.Nodes[name], err = env.Records.Health.Nodes.Get(ctx, name); err != nil {
					return nil, err
				}
			}
		}
		reports, orders = fleet.Step(world)
		return logged(reports), nil
	})
	if err != nil {
		return err
	}
	for node, order := range orders {
		err = errors.Join(err, env.Bus.Wake(node, order))
	}
	return err
}

func logged(reports []health.Report) []health.Report {
	for _, report := range reports {
		if report.Verdict == health.Fail {
			slog.Warn("a node failed its checks", "node", report.Node, "metric", report.Metric, "reason", report.Reason)
		}
	}
	return reports
}
