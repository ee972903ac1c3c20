package wrapper

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/checkpoint"
)

const (
	// assumedLife stands in for the time between evictions where the service knows none.
	assumedLife = 4 * time.Hour
	// restWait is how long a save that is not pressed for time waits for the files to come to rest.
	restWait = 2 * time.Second
	// retryAfter is the longest time from a failed save to the next.
	retryAfter = 30 * time.Second
)

var errCutOff = errors.New("the program may have been cut off while writing")

// saver decides when to save. One goroutine owns it.
type saver struct {
	*run
	program *program
	// requests ask for a save now; each is closed when that is over.
	requests chan chan struct{}
	// whole is the last state of the files that was seen at rest while the program was well.
	whole checkpoint.Sighting
	// cost is how long the last save took.
	cost       time.Duration
	failures   int
	warning    string
	progressed bool
}

// protect saves until the program has ended, and once more.
func (s *saver) protect(ctx context.Context) {
	if s.Continue && s.Job.Limit.IsZero() && s.Job.onSlurm() {
		s.Job.Limit = s.Job.slurmLimit(ctx)
	}
	started, handled := time.Now(), time.Time{}
	due, look := time.NewTimer(s.interval()), time.NewTimer(0)
	for {
		limit, near := s.nearLimit(started, handled)
		select {
		case <-s.program.ended:
			s.save(ctx, restWait, true)
			return
		case <-look.C:
			look.Reset(s.look(ctx))
			continue
		case <-due.C:
			s.askAndSave(ctx, s.SignalWait+restWait, false)
		case done := <-s.requests:
			s.askAndSave(ctx, restWait, true)
			close(done)
		case notice := <-s.service.notices:
			s.log("this node is about to go: saving now")
			s.askAndSave(ctx, max(time.Until(notice.Deadline)-s.cost, restWait), true)
			s.service.report(api.Report{Kind: api.Ready})
		case <-near:
			handled = limit
			if s.askAndSave(ctx, time.Until(limit)/2, true); s.Continue && s.progressed && s.program.running() {
				s.askToContinue(ctx)
			} else if s.Continue && s.program.running() {
				s.say("near the time limit with nothing new saved: another attempt would get no further")
			}
		}
		due.Reset(s.interval())
	}
}

// interval is the time to the next save.
func (s *saver) interval() time.Duration {
	every := s.Every
	if every == 0 {
		briefing, _ := s.service.briefing()
		every = youngDaly(s.cost, briefing.MeanLife)
	}
	if s.failures > 0 {
		return min(every, retryAfter)
	}
	return every
}

// youngDaly is the interval that loses least time to saving and to redoing lost work together.
func youngDaly(cost, life time.Duration) time.Duration {
	if life <= 0 {
		life = assumedLife
	}
	best := math.Sqrt(2 * max(cost, doubt).Seconds() * life.Seconds())
	return time.Duration(min(max(best, 1), time.Hour.Seconds()) * float64(time.Second))
}

// nearLimit returns the time limit, and a channel that fires while there is still time to save.
func (s *saver) nearLimit(started, handled time.Time) (time.Time, <-chan time.Time) {
	limit := s.Job.Limit
	if briefing, _ := s.service.briefing(); !briefing.Limit.IsZero() {
		limit = briefing.Limit
	}
	if limit.IsZero() || limit.Equal(handled) {
		return limit, nil
	}
	margin := min(time.Minute+3*s.cost, limit.Sub(started)/3)
	return limit, time.After(time.Until(limit) - margin)
}

// look notes the files if they are at rest, so that they can still be saved if the program is killed.
// It returns the time to the next look, which keeps looking to a hundredth of one core.
func (s *saver) look(ctx context.Context) time.Duration {
	start := time.Now()
	if s.writer == nil {
		return time.Second
	}
	sighting, err := s.writer.Sight(ctx, s.Files, s.whole)
	spent := time.Since(start)
	if err == nil {
		_ = s.vouch(sighting) // if not, the last sighting stands
	}
	return max(250*time.Millisecond, 100*spent)
}

// vouch accepts files that the program closed of its own will, or that pass the user's own test.
func (s *saver) vouch(sighting checkpoint.Sighting) error {
	if sighting.Same(s.whole) {
		return nil
	}
	if !s.program.wellAt(sighting.At) {
		return errCutOff
	}
	s.whole = sighting
	return nil
}

// askAndSave has the program write its files, if it can be asked to, and saves them.
func (s *saver) askAndSave(ctx context.Context, wait time.Duration, urgent bool) {
	start := time.Now()
	if s.Signal != 0 && s.writer != nil && s.program.running() {
		before, _ := s.writer.Sight(ctx, s.Files, s.whole)
		s.program.ask(s.Signal)
		for patience := min(s.SignalWait, wait*3/4); s.program.running() && pause(ctx, 20*time.Millisecond); {
			if now, _ := s.writer.Sight(ctx, s.Files, before); !now.Same(before) {
				break
			} else if time.Since(start) > patience {
				s.log("the program wrote nothing within %s of its signal", patience.Round(time.Millisecond))
				break
			}
		}
	} else if !urgent {
		wait = restWait
	}
	s.save(ctx, wait-time.Since(start), urgent)
}

func (s *saver) save(ctx context.Context, wait time.Duration, urgent bool) {
	start := time.Now()
	if _, answered := s.service.briefing(); s.writer == nil && !answered {
		return // the owner has been told
	}
	var saved checkpoint.Saved
	var err error
	if s.writer == nil {
		err = s.claim(ctx)
	}
	if err == nil {
		source := s.Files
		if source.Wait = wait + source.Quiet; source.Validate == nil && source.Ready == "" {
			source.Vouch = s.vouch
		}
		saved, err = s.writer.Save(ctx, source)
	}
	if err != nil {
		s.failed(err, urgent)
	} else if s.failures = 0; !saved.Unchanged || s.warning != "" {
		s.service.report(api.Report{Kind: api.Saved, Checkpoint: saved.ID.String(), At: saved.Taken})
		if s.warning != "" {
			s.say("the work is protected again, by checkpoint %s", saved.ID)
		}
		s.cost, s.warning, s.progressed = time.Since(start), "", s.progressed || !saved.Unchanged
		s.log("saved checkpoint %s: %s (%s sent in %s)", saved.ID, Size(saved.Info), humanize.IBytes(uint64(saved.Sent)), s.cost.Round(time.Millisecond))
	}
	if s.writer != nil && saved.Sent > 0 && (!urgent || !s.program.running()) || errors.Is(err, checkpoint.ErrBusy) && !urgent {
		if _, err := s.writer.Tidy(ctx); err != nil && !errors.Is(err, checkpoint.ErrFenced) {
			s.log("old checkpoints were not removed: %v", err)
		}
	}
}

// failed tells the owner, once for each cause, when saves keep failing or the last chance has gone.
func (s *saver) failed(err error, urgent bool) {
	if errors.Is(err, errCutOff) {
		s.log("the newest files were not saved: %v", err)
		return
	}
	cause, message := err.Error(), err.Error()
	switch {
	case errors.Is(err, checkpoint.ErrNoFiles):
		message = fmt.Sprintf("nothing matches %s in %s; check --checkpoint", "'"+strings.Join(s.Files.Patterns, "' or '")+"'", s.Files.Dir)
	case errors.Is(err, checkpoint.ErrBusy):
		cause, message = checkpoint.ErrBusy.Error(), "saves are being skipped, as "+message+"; name a file that stays open with --append-only"
	}
	if s.failures++; (s.failures > 1 || urgent) && cause != s.warning {
		s.warning = cause
		s.say("the work is not protected: %s", message)
		s.service.report(api.Report{Kind: api.Unprotected, Message: message})
	}
}
