package gateway

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/connect"
	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/requeue"
)

// A grant outlasts the job's time limit by a margin, within the seven days that Azure allows.
const (
	grantMargin  = time.Hour
	usualGrant   = 24 * time.Hour
	longestGrant = 6 * 24 * time.Hour
)

const longestEstimate = 366 * 24 * time.Hour

// onAttempt calls the connector about the caller's own attempt that the path names.
func onAttempt[T any](ctx context.Context, g *Gateway, c call, ask func(*connect.Connector, context.Context, string, int, int) (T, error)) (T, error) {
	var none T
	if g.Connector == nil {
		return none, connect.ErrStandby
	}
	number, _ := strconv.Atoi(c.PathValue("attempt")) // no attempt is number 0
	result, err := ask(g.Connector, ctx, c.PathValue("id"), number, c.caller.uid)
	if errors.Is(err, connect.ErrNotRunning) {
		return none, refuse(http.StatusNotFound, "%s has no job %.64q that is running attempt %d", c.caller.name, c.PathValue("id"), number)
	}
	return result, err
}

// brief gives the grant even when NATS or the scheduler is away: it opens only the caller's own store.
func (g *Gateway) brief(ctx context.Context, c call) (any, error) {
	var briefing api.Briefing
	life := usualGrant
	attempt, err := onAttempt(ctx, g, c, (*connect.Connector).Attempt)
	if err == nil {
		briefing = g.briefing(ctx, attempt)
		if !briefing.Limit.IsZero() {
			life = min(longestGrant, max(0, time.Until(briefing.Limit))+grantMargin)
		}
	} else if !errors.Is(err, connect.ErrStandby) {
		return nil, err
	}
	briefing.Grant, err = g.Stores.Grant(ctx, c.caller.uid, time.Now().Add(life))
	return briefing, err
}

// briefing leaves out whatever the records cannot give at once.
func (g *Gateway) briefing(ctx context.Context, attempt connect.Attempt) api.Briefing {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	briefing := api.Briefing{Submission: string(attempt.Key)}
	if limit := attempt.Job.Needs.TimeLimit; limit > 0 {
		briefing.Limit = attempt.Job.Started.Add(limit)
	}
	if job, _, err := g.Records.Jobs.Get(ctx, attempt.Key); err == nil {
		// What came before the last attempt that ran was told to that one.
		lastRun := 0
		for _, a := range job.Attempts {
			if a.Number < attempt.Job.Attempt && !a.Started.IsZero() {
				lastRun = a.Number
			}
		}
		briefing.History = job.Messages(g.Site, lastRun)
		briefing.NeverSaved = job.Kept(attempt.Job.Attempt).Text == ""
	}
	if pools, err := g.Records.Pools.Get(ctx); err == nil {
		briefing.MeanLife = pools[attempt.Job.Partition].MeanLife()
	}
	return briefing
}

func (g *Gateway) awaitNotice(ctx context.Context, c call) (any, error) {
	notice, err := onAttempt(ctx, g, c, (*connect.Connector).AwaitNotice)
	return api.Notice{Deadline: notice.Deadline}, err
}

// hear publishes a job's report under the job's own name.
func (g *Gateway) hear(ctx context.Context, c call) (any, error) {
	report, err := input[api.Report](c)
	if err != nil {
		return nil, err
	}
	attempt, err := onAttempt(ctx, g, c, (*connect.Connector).Attempt)
	if err != nil {
		return nil, err
	}
	now := g.Now().UTC()
	checkpoint := requeue.Mark{Text: plain(report.Checkpoint, 64), At: report.At.UTC()}
	if report.At.IsZero() || report.At.After(now) {
		checkpoint.At = now
	}
	kind, work := events.AttemptReported, requeue.Work{}
	switch message := plain(report.Message, 400); report.Kind {
	case api.Fresh:
		work.Began = now
	case api.Restored:
		work.Began, work.Restored = now, checkpoint
	case api.Saved:
		kind, work.Saved = events.CheckpointCommitted, checkpoint
	case api.Unprotected:
		work.Warning = requeue.Mark{Text: message, At: now}
	case api.Ready:
		work.Ready = now
	case api.Postpone:
		work.Yield, work.YieldReason = requeue.Postponed, message
	case api.Progress:
		work.Estimate = requeue.Estimate{Left: min(max(0, report.Left), longestEstimate), At: now}
	case api.Continue:
		work.Yield = requeue.Continued
	default:
		return nil, refuse(http.StatusBadRequest, "%.40q is no kind of report", report.Kind)
	}
	if work.Yield != "" && !attempt.Requeueable {
		return nil, refuse(http.StatusConflict, "Reprise may not requeue this job")
	}
	sender := events.Sender{Role: events.Job, Name: string(attempt.Key)}
	return struct{}{}, g.Bus.Publish(ctx, events.New(ctx, sender, kind, sender.Name, now, requeue.Report{Attempt: attempt.Job.Attempt, Work: work}))
}

// plain bounds a job's words and keeps them on one line, since they reach administrators' terminals.
func plain(text string, most int) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(text[:min(most, len(text))], ""))
}
