package e2e

import (
	"encoding/json"
	"os/user"
	"slices"
	"strings"
	"testing"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/internal/await"
	"github.com/reprise/reprise/internal/sitetest"
	"github.com/reprise/reprise/scheduler/slurm/slurmtest"
	"github.com/reprise/reprise/validate"
)

// validationSite has a partition that is set aside, and a fallback partition of which only v2-2 is.
func validationSite(t *testing.T, cloud bool) *sitetest.Site {
	t.Helper()
	s := sitetest.Start(t, sitetest.Options{
		File: "partitions: {aside: {size: hbv3-120, tier: spot}}\nprices: [{size: hbv3-120, tier: spot, hourly: 0.36}]\npolicy: {backoff_base: 1s}",
		Slurm: slurmtest.Options{
			Conf:       []string{"SlurmctldParameters=cloud_dns", "SchedulerParameters=batch_sched_delay=0", "ResumeTimeout=120"},
			Partitions: []slurmtest.Partition{{Name: hbv2, Prefix: "v2", Nodes: 2}, {Name: "aside", Nodes: 2, Cloud: cloud}},
		},
	})
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	s.Run("scontrol", "create", "reservation", "Reservation=trial", "StartTime=now", "Duration=60", "Users="+me.Username, "Nodes=aside-[1-2],v2-2")
	s.Write("<b>job.sbatch", "#!/bin/bash\n#SBATCH -t 5 --mem=1\n[[ $SLURM_RESTART_COUNT || -e quick ]] || exec sleep 600\necho 42 >answer.$SLURM_JOB_ID\n")
	return s
}

// validating gives the status of each piece of evidence, or else the refusal.
func validating(t *testing.T, s *sitetest.Site, plan string) (map[string]validate.Status, string) {
	t.Helper()
	s.Write("plan.yaml", "script: <b>job.sbatch\nreservation: trial\ninject_after: 0s\ntimeout: 90s\ncheck: grep 42 answer.$JOB_ID\n"+
		"targets: {nodes: 2, end_to_end: 1h, recovery: 1h, lost_work: 1h, deadline: 1h, cost: 1}\n"+plan)
	output, err := s.Reprise("", "validate", "plan.yaml", "--out=evidence").CombinedOutput()
	if t.Logf("%s", output); err == nil {
		t.Error("it exits 0 with evidence missing")
	}
	var report validate.Report
	_ = json.Unmarshal([]byte(s.Read("evidence/evidence.json")), &report) // a refusal leaves none
	statuses := map[string]validate.Status{}
	for _, c := range report.Criteria {
		for _, e := range c.Evidence {
			statuses[e.What] = e.Status
		}
	}
	for _, trial := range report.Trials {
		if slices.ContainsFunc(trial.Job.Attempts, func(a api.Try) bool { return slices.Contains(a.Nodes, "v2-1") }) {
			t.Errorf("a job left the nodes that are set aside: %+v", trial)
		}
	}
	return statuses, string(output)
}

func expectEvidence(t *testing.T, got map[string]validate.Status, want validate.Status, whats ...string) {
	t.Helper()
	for _, what := range whats {
		if got[what] != want {
			t.Errorf("%s: %q, want %s", what, got[what], want)
		}
	}
}

func TestValidate(t *testing.T) {
	t.Parallel()
	t.Run("on nodes that are up", func(t *testing.T) {
		t.Parallel()
		s := validationSite(t, false)
		_, said := validating(t, s, "partition: "+hbv2)
		contains(t, said, "node v2-1 of partition "+hbv2+" is not in reservation trial")
		squatter := s.Submit("sleep 600", "--reservation=trial", "--partition=aside")
		s.AwaitState(squatter, "RUNNING")
		_, said = validating(t, s, "partition: aside")
		contains(t, said, "job "+squatter+" runs on the nodes that are set aside")
		s.Run("scancel", squatter)

		bystander := s.Submit("sleep 600")
		s.Running(bystander, 1)
		got, _ := validating(t, s, "partition: aside\ntrials: [failed-job, eviction, failed-boot]")
		for _, fault := range []string{"Failed job: ", "Eviction: "} {
			expectEvidence(t, got, validate.Passed, fault+"the job completes", fault+"its results are right", fault+"recovery time", fault+"work lost", fault+"the deadline is met")
		}
		expectEvidence(t, got, validate.Missing, "Failed boot: recovery", "The fallback size was used", "End-to-end time", "Compute")
		s.Expect(bystander, "RUNNING")
		await.That(t, "every node to be back", func() bool { return s.Run("sinfo", "--noheader", "--list-reasons") == "" })
		if page := s.Read("evidence/evidence.html"); !strings.Contains(page, "&lt;b&gt;job.sbatch") || strings.Contains(page, "<b>job") {
			t.Error(page)
		}
	})
	t.Run("with no fault", func(t *testing.T) {
		t.Parallel()
		s := validationSite(t, false)
		s.Write("quick", "")
		got, _ := validating(t, s, "partition: aside\ntrials: [plain, scale]\nstated: {storage_cost: 0.10, network_cost: 0, licence_cost: 2, patching_owner: Platform team}")
		expectEvidence(t, got, validate.Passed, "The script runs unchanged", "Its results are right", "Nodes reached at once", "End-to-end time", "Compute")
		expectEvidence(t, got, validate.Attested, "Network", "Owner of patching")
		expectEvidence(t, got, validate.Missing, "Identities", "Eviction: recovery")
		expectEvidence(t, got, validate.Failed, "Cost per completed job")
	})
	t.Run("on nodes that must boot", func(t *testing.T) {
		t.Parallel()
		s := validationSite(t, true)
		s.NeverBoot("aside-1", "aside-2")
		got, _ := validating(t, s, "partition: aside\ntrials: [failed-boot]")
		expectEvidence(t, got, validate.Passed, "Failed boot: the job completes", "Failed boot: recovery time", "The fallback size was used")
	})
}
