package wrapper

import (
	"context"
	"errors"
	"time"

	"github.com/reprise/reprise/checkpoint"
)

// infancy is how soon after a restore a death, with nothing new written, casts doubt on the checkpoint.
const infancy = time.Minute

// outcome is how one start of the program ended.
type outcome struct {
	status int
	// stopped: a signal or a notice came, so the attempt is being ended from outside.
	stopped bool
	// stillborn: it failed by itself, soon, without having got any further.
	stillborn bool
}

// runAndFallBack runs the program. If that dies straight after a restore twice, it tries each older
// checkpoint once. Should those fare no better the fault is the program's, and the newest is put back.
func (r *run) runAndFallBack(ctx context.Context, restored checkpoint.Restored) (outcome, error) {
	first, err := r.supervise(ctx, restored)
	if err != nil || !first.stillborn || restored.InPlace || !r.writer.CanFallBack(ctx) {
		return first, err
	}
	r.say("the program ended with status %d straight after checkpoint %s was restored: trying once more", first.status, restored.ID)
	for {
		if again, err := r.supervise(ctx, restored); err != nil || !again.stillborn {
			return again, err
		}
		older, err := r.writer.FallBack(ctx, r.Files.Dir)
		if errors.Is(err, checkpoint.ErrNone) {
			break
		} else if err != nil {
			return first, err
		}
		r.say("the program keeps dying after checkpoint %s: falling back to an older one", restored.ID)
		restored = older
		r.announce(restored)
	}
	r.say("the program dies whichever checkpoint it starts from: putting the newest back")
	r.writer.Unnote(r.Files)
	_, err = r.writer.Restore(ctx, r.Files.Dir)
	return first, err
}
