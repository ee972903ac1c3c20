package slurmtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Calls records the Slurm commands run by any process that has its Path.
type Calls struct {
	// Path is a value for PATH.
	Path string

	cluster *Cluster
	log     string
}

// RecordCalls makes a new, empty record.
func (c *Cluster) RecordCalls() *Calls {
	c.t.Helper()
	dir, err := os.MkdirTemp(c.Data, "calls") //nolint:usetesting // other users must reach it
	c.must(err)
	c.must(os.Chmod(dir, 0o755))
	calls := &Calls{Path: dir + string(os.PathListSeparator) + os.Getenv("PATH"), cluster: c, log: filepath.Join(dir, "log")}
	calls.Reset()
	c.must(os.Chmod(calls.log, 0o666))
	for _, name := range []string{"squeue", "sinfo", "sacct", "sdiag", "scontrol", "scancel", "sbatch", "salloc", "srun", "sacctmgr"} {
		program, err := exec.LookPath(name)
		c.must(err)
		shim := fmt.Sprintf("#!/bin/sh\nprintf '%%s\\000' \"%s $*\" >>%q\nexec %q \"$@\"", name, calls.log, program)
		c.write(filepath.Join(filepath.Base(dir), name), shim, 0o755)
	}
	return calls
}

// Reset forgets the calls so far.
func (r *Calls) Reset() {
	r.cluster.t.Helper()
	r.cluster.must(os.WriteFile(r.log, nil, 0o666))
}

// All returns the command line of each call, in order.
func (r *Calls) All() []string {
	r.cluster.t.Helper()
	log, err := os.ReadFile(r.log)
	r.cluster.must(err)
	return strings.FieldsFunc(string(log), func(r rune) bool { return r == 0 })
}

// Writes returns the calls that are not known to leave Slurm unchanged.
func (r *Calls) Writes() []string {
	r.cluster.t.Helper()
	return slices.DeleteFunc(r.All(), func(call string) bool {
		words := slices.DeleteFunc(strings.Fields(call), func(word string) bool { return strings.HasPrefix(word, "-") })
		call = strings.Join(words, " ") + " "
		return slices.ContainsFunc([]string{"squeue ", "sinfo ", "sacct ", "sdiag ", "scontrol show ", "scontrol ping ", "scontrol write batch_script "},
			func(read string) bool { return strings.HasPrefix(call, read) })
	})
}
