package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/reprise/reprise/internal/await"
	"github.com/reprise/reprise/internal/sitetest"
	"github.com/reprise/reprise/notify/notifytest"
)

func TestFundsAreCheckedAndOwnersAreTold(t *testing.T) {
	t.Parallel()
	mail := notifytest.Start(t)
	s := sitetest.Start(t, sitetest.Options{File: "policy: {stalled_attempts: 1, max_wait: 10s}\n" +
		"notifications:\n  low_funds_percent: 100\n  " + mail.Settings()})
	s.Vars = append(s.Vars, "XDG_CONFIG_HOME="+t.TempDir())
	s.Do("project", "add", "chem", "--admins=pi")
	s.Do("project", "fund", "chem", "10", "--why=grant")
	s.Write("job.sbatch", "#!/bin/bash\n#SBATCH -A chem -p "+hbv3+" --mem=1 --mail-user=eve@example.com\n#REPRISE --paygo=auto --fallback=none\n"+
		`[[ $SLURM_RESTART_COUNT ]] || exec sleep 600; sleep 1`)

	output, err := s.Reprise("", "submit", "--time=100:00:00", "job.sbatch").CombinedOutput()
	contains(t, string(output), "could cost 39.60 USD", "10.00 free", "--time=25:15:00 would fit")
	if queue := s.Run("squeue", "--noheader", "--states=all"); err == nil || queue != "" {
		t.Fatalf("%v, with the queue %s", err, queue)
	}

	said := s.Do("submit", "--time=10", "--array=1-2", "--job-name=<b>", "job.sbatch")
	contains(t, said, "Worst case  1.20 USD if it is moved to "+paygo, "Funds       10.00 USD free")
	id := said[strings.LastIndex(said, " ")+1:]
	nodes := slices.Compact(slices.Concat(s.Running(id+"_1", 1), s.Running(id+"_2", 1)))
	s.Evict(nodes...)
	s.Do("events", "emit", "node.evicted", "--node="+nodes[0])
	s.Expect(id+"_1", "EVICTED COMPLETED")
	s.Expect(id+"_2", "EVICTED COMPLETED")

	await.That(t, "two messages", func() bool { return len(mail.Messages()) >= 2 })
	var got []string
	for _, m := range mail.Messages() {
		if got = append(got, m.Subject); len(m.To) != 1 || !strings.HasSuffix(m.To[0], "@example.org") {
			t.Errorf("%+v", m)
		}
	}
	slices.Sort(got)
	if want := []string{"[Reprise] A task of array " + id + " (<b>) has moved to paygo", "[Reprise] Project chem is low on funds"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
