// Package need lets tests say which real programs they depend on.
package need

import (
	"os"
	"os/exec"
	"testing"
)

// Programs skips the test unless all the programs are on the PATH.
func Programs(t testing.TB, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			missing(t, name+" is not installed")
		}
	}
}

// Root skips the test unless it can act as other users.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		missing(t, "this test needs root")
	}
}

// missing fails where everything should have been installed, as in CI.
func missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("REPRISE_TEST_ALL") != "" {
		t.Fatal(what)
	}
	t.Skip(what)
}
