package telemetry_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nkeys"

	"github.com/reprise/reprise/telemetry"
)

func TestLogsCarryTheTraceAndNoSecret(t *testing.T) {
	account, _ := nkeys.CreateAccount()
	seed, _ := account.Seed()
	for _, asJSON := range []bool{false, true} {
		var out strings.Builder
		telemetry.Logger(&out, asJSON).With("store", "https://a.example/c?sp=r&sig=hush%3D&se=1").WarnContext(telemetry.InJob(t.Context(), "7-1"),
			"dialling nats://me:hush@host:4222", "error", errors.New("AccountName=a;AccountKey=hush==;x"), "seed", string(seed), "attempt", 2)
		for _, want := range []string{"e679df0940185f0f815ffae249c46e52", "sp=r&sig=REDACTED&se=1", "nats://REDACTED@host:4222", "AccountKey=REDACTED;x", "WARN"} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("%q is missing from %s", want, &out)
			}
		}
		if strings.Contains(out.String(), "hush") || strings.Contains(out.String(), string(seed)) {
			t.Errorf("a secret is in %s", &out)
		}
	}
}
