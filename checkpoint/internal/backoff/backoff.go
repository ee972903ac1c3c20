// Package backoff spaces out tries within a time limit.
package backoff

import (
	"time"

	"github.com/sethvargo/go-retry"
)

// Within returns jittered waits that grow from first to longest, and stops once limit has passed
// since this call. Unlike a context's deadline, it never cuts a try short.
func Within(limit, first, longest time.Duration) retry.Backoff {
	next := retry.WithJitterPercent(50, retry.WithCappedDuration(longest, retry.NewFibonacci(first)))
	start := time.Now()
	return func(attempt uint64) (time.Duration, bool) {
		wait, _ := next(attempt)
		left := limit - time.Since(start)
		return min(wait, left), left <= 0
	}
}
