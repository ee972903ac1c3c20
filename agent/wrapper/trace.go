package wrapper

import (
	"context"
	"errors"
	"time"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/telemetry"
)

// trace adds a step that has just ended to the job's trace, and sends it before the node can go.
func (r *run) trace(ctx context.Context, step string, began time.Time, err error) {
	if errors.Is(err, checkpoint.ErrNone) {
		return
	}
	briefing, _ := r.service.briefing()
	telemetry.Record(ctx, briefing.Submission, step, began, err, telemetry.Attempt(r.Job.Attempt))
	telemetry.Flush(0)
}

// reportReady has the attempt ended, so the last save's span must go first.
func (r *run) reportReady() {
	telemetry.Flush(time.Second)
	r.service.report(api.Report{Kind: api.Ready})
}
