// Package await lets tests wait on a condition instead of sleeping.
package await

import (
	"testing"
	"time"
)

// patience is long enough for a loaded machine; a passing test never uses it up.
const patience = 3 * time.Minute

// That returns once holds does, or fails the test.
func That(t testing.TB, what string, holds func() bool) {
	t.Helper()
	pause := 2 * time.Millisecond
	for deadline := time.Now().Add(patience); !holds(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}
