package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/health"
)

// capped keeps the start of what is written to it.
type capped struct{ text strings.Builder }

func (c *capped) Write(p []byte) (int, error) {
	c.text.Write(p[:min(len(p), health.MaxOutput-c.text.Len())])
	return len(p), nil
}

// killAfter is how long a program has to end its children, as mpirun does, once it is told to stop.
const killAfter = 2 * time.Second

// execute returns a program's output and exit status. An error means that it did not run to an end of its own.
func execute(ctx context.Context, folder string, env []string, command ...string) (string, int, error) {
	var output capped
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env = folder, append(os.Environ(), env...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, killAfter
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := context.Cause(ctx); err != nil {
		return "", 0, fmt.Errorf("stopped: %w", err)
	}
	if err := cmd.Start(); err != nil {
		return "", 0, fmt.Errorf("%w: install it, or mend the site file", err)
	}
	defer syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) //nolint:errcheck // the group is usually gone
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err := <-ended:
		if status := cmd.ProcessState.ExitCode(); status >= 0 {
			return output.text.String(), status, nil
		}
		return output.text.String(), 0, fmt.Errorf("%s ended with %w", command[0], err)
	case <-ctx.Done():
	}
	// A process that is stuck in a driver never ends, so nothing waits on it for long.
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
	select {
	case <-ended:
	case <-time.After(killAfter):
	}
	return "", 0, fmt.Errorf("%s was stopped: %w", filepath.Base(command[0]), context.Cause(ctx))
}

func lastLine(output string) string {
	output = strings.TrimSpace(output)
	return output[strings.LastIndex(output, "\n")+1:]
}

// inFreshFolder runs a program beside its input, and adds to its output the files that HPL and hpcc write.
func (n Node) inFreshFolder(ctx context.Context, inputs map[string][]byte, env []string, command ...string) (string, int, error) {
	folder, err := os.MkdirTemp(n.Settings.Scratch, "reprise-check-")
	if err != nil {
		return "", 0, err
	}
	defer os.RemoveAll(folder)
	for name, content := range inputs {
		if err := os.WriteFile(filepath.Join(folder, name), content, 0o600); err != nil {
			return "", 0, err
		}
	}
	output, status, err := execute(ctx, folder, env, command...)
	for _, name := range []string{"hpccoutf.txt", "HPL.out"} {
		if file, absent := os.Open(filepath.Join(folder, name)); absent == nil {
			written, failed := io.ReadAll(io.LimitReader(file, health.MaxOutput))
			output, err = output+string(written), errors.Join(err, failed, file.Close())
		}
	}
	return output, status, err
}

// judged reads a benchmark's output. A run that went wrong can show a fault, but never passes.
func judged(metric health.Metric, standard health.Standard, output string, status int, err error) []health.Result {
	results := health.Judge(output, standard)
	switch {
	case len(results) > 0 && (health.Worst(results).Broken() || err == nil && (status == 0 || results[0].Verdict == health.Unknown)):
		return results
	case err != nil:
		return []health.Result{health.Undecided(metric, "%v", err)}
	}
	return []health.Result{health.Undecided(metric, "it gave no result, and exited with %d: %s", status, lastLine(output))}
}

// statuses are the exit statuses of a site's own check, as for a Nagios plugin.
var statuses = []health.Verdict{health.OK, health.Warn, health.Fail}

func (n Node) configured(ctx context.Context, c catalog.Check) []health.Result {
	if c.Limit > 0 {
		var stop context.CancelFunc
		ctx, stop = within(ctx, time.Duration(c.Limit))
		defer stop()
	}
	metric, inputs := health.Metric(c.Name), map[string][]byte{}
	for _, path := range c.Files {
		content, err := os.ReadFile(path)
		if err != nil {
			return []health.Result{health.Undecided(metric, "%v: mend the site file", err)}
		}
		inputs[filepath.Base(path)] = content
	}
	output, status, err := n.inFreshFolder(ctx, inputs, nil, c.Run...)
	switch {
	case c.Kind == "status" && err == nil && status < len(statuses):
		return []health.Result{health.Result{Metric: metric}.Mark(statuses[status], "%s", lastLine(output))}
	case c.Kind == "status" && err == nil:
		return []health.Result{health.Undecided(metric, "it exited with %d: %s", status, lastLine(output))}
	case c.Kind == "nhc" && err == nil && status == 0:
		output += "\nHealth checks completed" // NHC passes in silence
	}
	results := judged(metric, n.Standard, output, status, err)
	if c.Kind == "nhc" {
		results[0].Metric = metric
	}
	return results
}
