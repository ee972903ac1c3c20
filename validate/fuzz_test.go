package validate

import (
	"os"
	"path/filepath"
	"testing"
)

func FuzzPlan(f *testing.F) {
	f.Add("script: a.sh\nreservation: r\npartition: p\ntimeout: 1:30:00\ntrials: [eviction]\n")
	path := filepath.Join(f.TempDir(), "plan.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if p, err := Load(path); err == nil && (p.Reservation == "" || !filepath.IsAbs(p.Script) || p.Timeout < 0) {
			t.Fatalf("accepted %+v", p)
		}
	})
}
