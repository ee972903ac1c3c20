package builtin_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reprise/reprise/scheduler"
	"github.com/reprise/reprise/scheduler/builtin"
)

// unruly starts processes that leave their session, parent and environment, and
// that note any chance to react. It lists them and the shepherd in pids.
const unruly = `
cat >stay <<'END'
trap 'echo >>reacted' TERM HUP INT
echo $$ >>pids
for _ in 1 2 3; do sleep 200 & echo $! >>pids; wait; echo >>reacted; done
END
echo $$ $PPID >pids
bash stay &
setsid bash stay &
(env -i setsid bash stay >/dev/null 2>&1 &)
mkdir -p "$TMPDIR/locked/in" && chmod 500 "$TMPDIR/locked"
until [ "$(wc -l <pids)" = 7 ]; do sleep 0.01; done
echo "$TMPDIR" >ready
`

// remains lists what is left of an unruly job. An unreaped process is dead.
func (c *cluster) remains() (left []string) {
	for pid := range strings.FieldsSeq(c.read("pids")) {
		if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil && !strings.Contains(string(stat), ") Z ") {
			left = append(left, string(stat))
		}
	}
	if info, err := os.Stat(c.awaitLine("ready")); err == nil {
		left = append(left, info.Name())
	}
	return left
}

func (c *cluster) expectNoRemains() {
	c.t.Helper()
	if left := c.remains(); len(left) > 0 {
		c.t.Errorf("left behind: %q", left)
	}
}

func TestVanishLeavesNothingAndSparesOthers(t *testing.T) {
	c := start(t, builtin.Config{})
	other := c.submit("", "echo >started; until [ -e go ]; do sleep 0.05; done")
	id := c.submit("", unruly+"wait")
	c.awaitLine("started")
	c.awaitLine("ready")
	if left := c.remains(); len(left) != 9 {
		t.Fatalf("want 8 processes and a folder, got %q", left)
	}
	must(t, c.Vanish(c.job(id).Nodes...))
	c.expectNoRemains()
	c.expectFile("reacted", "")
	c.expectFile("slurm-2.out", "")
	must(t, os.WriteFile(filepath.Join(c.dir, "go"), nil, 0o600))
	c.await(other, 1, scheduler.Completed)
}

func TestEveryEndLeavesNothing(t *testing.T) {
	for name, test := range map[string]struct {
		last string
		end  func(c *cluster, id string)
	}{
		"exit":   {"", func(c *cluster, id string) { c.await(id, 1, scheduler.Completed) }},
		"kill 0": {"kill -9 0", func(c *cluster, id string) { c.await(id, 1, scheduler.Failed) }},
		"close":  {"wait", func(c *cluster, _ string) { must(c.t, c.Close()) }},
		"cancel": {"wait", func(c *cluster, id string) {
			must(c.t, c.Cancel(id))
			c.await(id, 1, scheduler.Cancelled)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, builtin.Config{KillWait: 100 * time.Millisecond})
			id := c.submit("", unruly+test.last)
			c.awaitLine("ready")
			test.end(c, id)
			c.expectNoRemains()
		})
	}
}

func TestRequeueGivesTimeToSave(t *testing.T) {
	c := start(t, builtin.Config{KillWait: time.Hour})
	id := c.submit("", `bash -c 'trap "sleep 0.2; echo saved; exit" TERM; echo >ready; while :; do sleep 0.05; done' 2>/dev/null; echo unreached`)
	c.awaitLine("ready")
	must(t, c.Requeue(t.Context(), c.job(id)))
	c.await(id, 2, scheduler.Pending)
	c.expectFile("slurm-1.out", "saved\n")
}

func TestNothingOutlivesTheProgram(t *testing.T) {
	if dir := os.Getenv("SUBMIT_FROM"); dir != "" {
		c := start(t, builtin.Config{Output: os.Stdout})
		c.dir = dir
		c.await(c.submit("", unruly+"wait"), 1, scheduler.Completed)
		return
	}
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		c := &cluster{t: t, dir: t.TempDir()}
		program := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		program.Env = append(os.Environ(), "SUBMIT_FROM="+c.dir, "TMPDIR="+c.dir, "GOTMPDIR="+c.dir)
		program.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		must(t, program.Start())
		c.awaitLine("ready")
		must(t, syscall.Kill(-program.Process.Pid, sig)) // to the whole group, as Ctrl-C is
		if err := program.Wait(); err == nil {
			t.Fatalf("the program survived %v", sig)
		}
		eventually(t, "the job gone", func() bool { return len(c.remains()) == 0 })
	}
}
