package slurm

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// callTimeout bounds one command. Slurm's own give up on slurmctld after 10 s by default.
const callTimeout = 45 * time.Second

// environment is the process's own, less the variables with which Slurm's
// commands filter, format, or take themselves to be inside a job.
func environment(conf string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return hasPrefix(entry, "SQUEUE_", "SINFO_", "SCONTROL_", "SACCT_", "SALLOC_", "SRUN_", "SLURM_", "REPRISE_") &&
			!hasPrefix(entry, "SLURM_CONF_SERVER=", "SLURM_JWT=", "SLURM_SACK_")
	})
	if conf != "" {
		env = append(env, "SLURM_CONF="+conf)
	}
	return append(env, "SLURM_TIME_FORMAT=%s", "LC_ALL=C", "TZ=UTC")
}

// commandError is a program's refusal, in its own words.
type commandError struct {
	program string
	lines   []string
}

func (e *commandError) Error() string {
	const shown = 3
	return e.program + ": " + strings.Join(e.lines[:min(shown, len(e.lines))], "; ")
}

// saysOnly reports whether err is a refusal with one of the phrases in every line.
// Slurm's commands have one exit status for all failures.
func saysOnly(err error, phrases ...string) bool {
	refusal, ok := errors.AsType[*commandError](err)
	return ok && !slices.ContainsFunc(refusal.lines, func(line string) bool { return !contains(line, phrases...) })
}

// output runs cmd, which was made with ctx.
func output(ctx context.Context, cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	if err == nil {
		return out, nil
	}
	program := cmd.Args[0]
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%s did not finish: %w", program, ctx.Err())
	}
	var lines []string
	for line := range strings.Lines(stderr.String()) {
		if line = strings.TrimSpace(strings.TrimPrefix(line, program+": ")); line != "" {
			lines = append(lines, line)
		}
	}
	if len(lines) == 0 {
		return nil, fmt.Errorf("%s: %w", program, err)
	}
	return nil, &commandError{program, lines}
}

// run calls one of Slurm's commands.
func (c *Cluster) run(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = c.env
	out, err := output(ctx, cmd)
	return string(out), err
}

// A column names a field of a Slurm listing and says where it goes in a Row.
type column[Row any] struct {
	name  string
	field func(*Row) *string
}

// newTerminator returns a text to end each field with. Users' text prints raw,
// so any that they could guess would let them forge fields and rows.
func newTerminator() string { return "#" + rand.Text()[:12] + "~" }

// format joins the columns' names, each with a suffix, by commas.
func format[Row any](columns []column[Row], suffix string) string {
	names := make([]string, len(columns))
	for i, col := range columns {
		names[i] = col.name + suffix
	}
	return strings.Join(names, ",")
}

// list runs squeue or sinfo for the given columns.
func list[Row any](ctx context.Context, c *Cluster, columns []column[Row], program string, args ...string) ([]Row, error) {
	end := newTerminator()
	out, err := c.run(ctx, program, append(args, "--all", "--noheader", "--noconvert", "--Format="+format(columns, ":"+end))...)
	if err != nil {
		return nil, err
	}
	return parseRows(out, end, columns)
}

var errGarbled = errors.New("slurm's listing is cut short or garbled")

// parseRows reads lines in which every field is followed by end.
func parseRows[Row any](text, end string, columns []column[Row]) ([]Row, error) {
	rows := make([]Row, 0, strings.Count(text, end)/len(columns))
	for text != "" {
		var ok bool
		rows = append(rows, *new(Row))
		for _, col := range columns {
			if *col.field(&rows[len(rows)-1]), text, ok = strings.Cut(text, end); !ok {
				return nil, errGarbled
			}
		}
		if text, ok = strings.CutPrefix(text, "\n"); !ok {
			return nil, errGarbled
		}
	}
	return rows, nil
}
