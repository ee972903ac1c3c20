package submit

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
	"github.com/reprise/reprise/charging/project"
	"github.com/reprise/reprise/requeue"
)

const spot, paygo = "spot-hbv3-120", "paygo-hbv3-120"

var now = time.Date(2027, 3, 1, 6, 0, 0, 0, time.UTC)

func TestQuotes(t *testing.T) {
	auto := requeue.Options{Paygo: requeue.PaygoAuto}
	for name, c := range map[string]struct {
		options requeue.Options
		project project.Project
		free    catalog.Money
		want    string
	}{
		"no consent":          {free: 9, want: "15.84 15.84 9.00 "},
		"the job's consent":   {options: auto, free: 9, want: "15.84 144.00 9.00 "},
		"the project's":       {project: project.Project{Paygo: project.PaygoAuto}, free: 9, want: "15.84 144.00 9.00 "},
		"the project's ban":   {options: auto, project: project.Project{Paygo: project.PaygoNever}, free: 9, want: "15.84 15.84 9.00 "},
		"not even one task":   {free: 1, want: "15.84 15.84 1.00 the job could cost 1.584 USD, and you have 1.00 free in project : --time=1:15:00 would fit"},
		"a stranger":          {project: project.Project{Members: []string{"bo"}}, free: 9, want: "15.84 15.84 <nil> ada is not a member"},
		"a banned partition":  {project: project.Project{Partitions: []string{paygo}}, free: 9, want: "15.84 15.84 <nil> project  may use only " + paygo},
		"a project's longest": {project: project.Project{MaxTime: catalog.Duration(time.Hour)}, free: 9, want: "15.84 15.84 <nil> project  allows a time limit of 1h"},
	} {
		order := Order{Partition: spot, Needs: catalog.Needs{Nodes: 2, MaxNodes: 4, TimeLimit: 2 * time.Hour}, Options: c.options, Tasks: 5}
		q := order.Quote(catalog.Default(), "ada", requeue.Funds{Project: c.project, Room: charging.Room{Budgeted: true, Free: c.free * catalog.Unit}}, now)
		got := fmt.Sprint(q.Cost, " ", q.Worst.Cost, " ", q.Free, " ", q.Refusal)
		if !strings.HasPrefix(got, c.want) || strings.HasSuffix(c.want, " ") && got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestATemplateKeepsTheOwnersChoiceOfPartition(t *testing.T) {
	job := requeue.Job{Key: requeue.NewKey("7", now), Submission: requeue.Submission{Name: "a", Requeue: true, Needs: catalog.Needs{Nodes: 2, CPUs: 8}}}
	a := job.Attempt(1)
	a.Partition, a.Nodes, a.Plan = paygo, []string{"n"}, &requeue.Plan{From: spot, Partition: paygo, Moved: true}
	r := Recover([]byte("#!/bin/sh\n#SBATCH -J a\n"), []requeue.Job{job})
	if got := r.Submission.Sbatch; len(got) != 1 || got[0].Argument() != "--partition="+spot || len(r.Notes) != 1 || !strings.Contains(r.Notes[0], "had 8 CPUs") {
		t.Errorf("%+v", r)
	}
}

func TestTheHistoryIsBoundedAndPrivate(t *testing.T) {
	shelf := Shelf(filepath.Join(t.TempDir(), "reprise"))
	for id := range 6 {
		if err := shelf.Record(Submission{Script: make([]byte, 3<<20), At: now.Add(time.Duration(id)), Job: fmt.Sprint(id)}); err != nil {
			t.Fatal(err)
		}
	}
	_, oldest, _ := shelf.Latest("0")
	newest, _, err := shelf.Latest("")
	if oldest || newest.Job != "5" || err != nil {
		t.Error(oldest, newest.Job, err)
	}
	if info, err := os.Stat(string(shelf)); err != nil || info.Mode().Perm() != 0o700 {
		t.Error(info, err)
	}
}

func TestAVersion1TemplateStaysReadable(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.json")
	text := `{"version":1,"file":"a.sh","script":"IyEvYmluL3NoCg==","sbatch":[{"name":"nodes","value":"2"}],"reprise":[{"name":"paygo","value":"auto"}]}`
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := read(path)
	if got, _ := s.Standalone(); err != nil || string(got) != "#!/bin/sh\n#SBATCH --nodes=2\n#REPRISE --paygo=auto\n" {
		t.Errorf("%q, %v", got, err)
	}
}
