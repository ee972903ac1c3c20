// Package e2e tests the real binary, as users run it, against real Slurm, NATS and Azurite.
package e2e

import (
	"strings"
	"testing"

	"github.com/reprise/reprise/internal/sitetest"
)

func TestMain(m *testing.M) { sitetest.Main(m) }

const (
	hbv3  = "spot-hbv3-120"
	hbv2  = "spot-hbv2-120"
	paygo = "paygo-hbv3-120"
)

// once runs until it is evicted, and completes on any later attempt.
const once = `echo "attempt ${SLURM_RESTART_COUNT:-0} begins"; [[ $SLURM_RESTART_COUNT ]] || exec sleep 600`

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
