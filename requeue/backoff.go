package requeue

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sethvargo/go-retry"
)

// backoff says when the job may try its pool again.
func (d decision) backoff() (time.Time, string) {
	here := d.origin()
	if len(d.past) == 0 {
		return time.Time{}, "stays in " + here
	}
	previous := d.past[len(d.past)-1]
	setbacks := 0
	for _, a := range slices.Backward(d.past) {
		if !a.In(here) {
			break
		}
		if setbacks++; d.progressed(a) {
			break
		}
	}
	// The first eviction says little, but a refused boot or a dead store will not mend at once.
	if !previous.BootFailed() && previous.Work.Yield != Postponed {
		setbacks--
	}
	if setbacks <= 0 || previous.moved() || previous.Work.Yield == Continued {
		return time.Time{}, fmt.Sprintf("goes back to %s at once", here)
	}
	delay := d.delay(setbacks)
	from := previous.Ended
	if from.IsZero() {
		from = previous.Seen
	}
	return from.Add(delay), fmt.Sprintf("tries %s again after a backoff of %s", here, Span(delay))
}

// delay is the nth step of a capped exponential backoff, less up to a quarter.
// The jitter is seeded by the attempt, so that deciding again gives the same time.
func (d decision) delay(n int) time.Duration {
	if d.policy.BackoffBase <= 0 {
		return 0
	}
	steps := retry.WithCappedDuration(time.Duration(d.policy.BackoffCap), retry.NewExponential(time.Duration(d.policy.BackoffBase)))
	delay, _ := steps(uint64(n - 1))
	seed := fnv.New64a()
	seed.Write([]byte(d.job.Key))
	random := rand.New(rand.NewPCG(seed.Sum64(), uint64(d.waiting.Number)))
	return delay - time.Duration(random.Float64()*float64(delay)/4)
}
