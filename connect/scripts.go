package connect

import (
	"context"
	"log/slog"
	"time"

	"github.com/sethvargo/go-retry"
)

// keepScript stores a script that has just been read, for its owner's templates. No step waits for that.
func (t *term) keepScript(ctx context.Context, j *tracked, text []byte) {
	uid, key := j.told.Submission.UID, j.told.Key
	t.notes.Go(func() {
		err := retry.Do(ctx, retry.WithMaxRetries(5, retry.NewExponential(time.Second)), func(ctx context.Context) error {
			return retry.RetryableError(t.Records.Scripts.Keep(ctx, uid, key, text))
		})
		if err != nil && ctx.Err() == nil {
			slog.Warn("a script could not be kept for templates", "job", key.ID(), "error", err)
		}
	})
}
