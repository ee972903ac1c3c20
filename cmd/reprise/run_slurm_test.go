package main

import (
	"os"
	"strings"
	"testing"

	"github.com/reprise/reprise/scheduler/slurm/slurmtest"
)

// TestRunAloneOnSlurm has no service: a job in two parts is requeued, finds its store gone, and resumes.
func TestRunAloneOnSlurm(t *testing.T) {
	t.Parallel()
	cluster := slurmtest.Start(t, slurmtest.Options{Conf: []string{"AuthInfo=cred_expire=5", "SchedulerParameters=sched_interval=1"}})
	store, output := cluster.Dir+"/store", cluster.Dir+"/output"
	job := cluster.Submit(`#!/bin/bash
srun sh -c 'cd $(mktemp -d -p .) && exec reprise run --store `+store+` --patience 0s --every 200ms --parts --ready done --checkpoint state -- sh -c "
	cat state 2>/dev/null && exit; echo share \$SLURM_PROCID >state; echo 1 >done; sleep 600"'`,
		"--nodes=2", "--ntasks=2", "--open-mode=append", "--output="+output)
	await := func(text string, times int) {
		t.Helper()
		cluster.Await(text, func() bool {
			said, _ := os.ReadFile(output)
			return strings.Count(string(said), text) >= times
		})
	}
	rename := func(from, to string) {
		if err := os.Rename(from, to); err != nil {
			t.Fatal(err)
		}
	}
	await("saved checkpoint", 2)
	rename(store, store+".off")
	cluster.Run("scontrol", "requeue", job)
	await("asking Slurm to try again later", 1)
	cluster.AwaitState(job, "PENDING")
	rename(store+".off", store)
	await("share 0", 1)
	await("share 1", 1)
	cluster.AwaitState(job, "COMPLETED")
}
