package builtin

import (
	"embed"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// standIns come first on a job's PATH.
//
//go:embed bin
var standIns embed.FS

func installStandIns(scratch string) error {
	bin := filepath.Join(scratch, "bin")
	if err := os.Mkdir(bin, 0o700); err != nil {
		return err
	}
	for name, source := range map[string]string{
		"srun": "srun", "scontrol": "refuse", "sbatch": "refuse", "salloc": "refuse", "scancel": "refuse",
	} {
		text, err := standIns.ReadFile("bin/" + source)
		if err != nil {
			return err
		}
		if err := writeProgram(filepath.Join(bin, name), text); err != nil {
			return err
		}
	}
	// A drill's job id may be that of a real job. A real Slurm command that gets
	// past the stand-ins, by its full path say, stops at this file.
	return os.WriteFile(filepath.Join(scratch, "slurm.conf"), []byte("A drill cannot reach Slurm\n"), 0o600)
}

func writeProgram(path string, text []byte) error {
	// A child forked while the file is open would make it "busy" to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, text, 0o700)
}

func userName() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return strconv.Itoa(os.Getuid())
}

// environment is what the script of the job's present attempt sees.
// Of two values for a name, the later holds.
func (c *Cluster) environment(j *job, tmpdir string) []string {
	path := "/usr/local/bin:/usr/bin:/bin"
	// Open MPI would try to start its ranks on nodes that are only names.
	env := []string{"OMPI_MCA_ras=^slurm", "OMPI_MCA_plm=^slurm", "OMPI_MCA_rmaps_base_oversubscribe=1"}
	for _, entry := range c.config.Env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			path = value
		} else if !strings.HasPrefix(entry, "SLURM_") && !strings.HasPrefix(entry, "SLURMD_") {
			env = append(env, entry)
		}
	}
	set := func(value any, names ...string) {
		for _, name := range names {
			env = append(env, fmt.Sprintf("%s=%v", name, value))
		}
	}
	host, _ := os.Hostname() // it may be empty
	s, nodes := j.script, len(j.Nodes)
	set(filepath.Join(c.scratch, "bin")+":"+path, "PATH")
	set(tmpdir, "TMPDIR")
	set(j.workDir, "PWD")
	set(filepath.Join(c.scratch, "slurm.conf"), "SLURM_CONF")
	set("drill", "SLURM_CLUSTER_NAME")
	set(j.number, "SLURM_JOB_ID", "SLURM_JOBID")
	set(j.Name, "SLURM_JOB_NAME")
	set(j.Owner, "SLURM_JOB_USER")
	set(j.UID, "SLURM_JOB_UID")
	set(j.GID, "SLURM_JOB_GID")
	set(j.submitDir, "SLURM_SUBMIT_DIR")
	set(host, "SLURM_SUBMIT_HOST")
	set(j.Partition, "SLURM_JOB_PARTITION")
	set(strings.Join(j.Nodes, ","), "SLURM_JOB_NODELIST", "SLURM_NODELIST")
	set(nodes, "SLURM_JOB_NUM_NODES", "SLURM_NNODES")
	set(j.Nodes[0], "SLURMD_NODENAME")
	set(0, "SLURM_NODEID", "SLURM_PROCID", "SLURM_LOCALID")
	set(j.CPUs/nodes, "SLURM_CPUS_ON_NODE")
	set(spread(j.CPUs, nodes), "SLURM_JOB_CPUS_PER_NODE")
	set(spread(s.Tasks, nodes), "SLURM_TASKS_PER_NODE")
	// Slurm sets the rest only for a job that asks, so a script that relies on one must ask here too.
	if s.Has("ntasks") || s.TasksPerNode > 0 {
		set(s.Tasks, "SLURM_NTASKS", "SLURM_NPROCS")
	}
	if s.TasksPerNode > 0 {
		set(s.TasksPerNode, "SLURM_NTASKS_PER_NODE")
	}
	if s.Has("cpus-per-task") {
		set(s.CPUsPerTask, "SLURM_CPUS_PER_TASK")
	}
	if s.Has("mem") {
		set(s.Needs.MemoryMiB, "SLURM_MEM_PER_NODE")
	}
	if j.Account != "" {
		set(j.Account, "SLURM_JOB_ACCOUNT")
	}
	if j.Attempt > 1 {
		set(j.Attempt-1, "SLURM_RESTART_COUNT")
	}
	if s.Array != "" {
		set(j.number, "SLURM_ARRAY_JOB_ID")
		set(s.FirstTask, "SLURM_ARRAY_TASK_ID", "SLURM_ARRAY_TASK_MIN", "SLURM_ARRAY_TASK_MAX")
		set(1, "SLURM_ARRAY_TASK_COUNT")
	}
	return env
}

// spread shares a total among nodes, in Slurm's notation: 7 over 3 is 3,2(x2).
func spread(total, nodes int) string {
	run := func(each, times int) string {
		switch times {
		case 0:
			return ""
		case 1:
			return strconv.Itoa(each)
		}
		return fmt.Sprintf("%d(x%d)", each, times)
	}
	each, extra := total/nodes, total%nodes
	return strings.TrimPrefix(run(each+1, extra)+","+run(each, nodes-extra), ",")
}
