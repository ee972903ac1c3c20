package submit

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/reprise/reprise/requeue"
	"github.com/reprise/reprise/scheduler/script"
)

// Recovered is a submission that was made with plain sbatch, as far as the service can tell it.
type Recovered struct {
	Submission Submission `json:"submission"`
	// Notes say what its command line must have held that cannot be worked out.
	Notes []string `json:"notes,omitempty"`
}

// Recover rebuilds a submission from its script and the records of its job, or of its array's tasks.
// Wherever the job differs from the script, the difference came from the command line.
func Recover(text []byte, tasks []requeue.Job) Recovered {
	job := tasks[0]
	was, needs := job.Submission, job.Submission.Needs
	array, _, isArray := strings.Cut(job.Key.ID(), "_")
	r := Recovered{Submission: Submission{File: "job-" + array + ".sbatch", Script: text, At: was.Submitted, Job: array}}
	s, err := script.Parse(text)
	if err != nil {
		r.Notes = append(r.Notes, "it holds the script alone, whose directives cannot be read: "+err.Error())
		return r
	}
	add := func(differs bool, name, value string) {
		if differs {
			r.Submission.Sbatch = append(r.Submission.Sbatch, script.Directive{Name: name, Value: value})
		}
	}
	partition := ""
	if len(job.Attempts) > 0 {
		first := job.Attempts[0]
		if partition = first.Partition; first.Plan != nil {
			partition = first.Plan.From // not where Reprise moved it, which may be paygo
		}
	}
	add(was.Name != s.Name, "job-name", was.Name)
	add(was.Project != "" && !strings.EqualFold(was.Project, s.Account), "account", was.Project)
	add(partition != "" && !strings.Contains(","+s.Partition+",", ","+partition+","), "partition", partition)
	add(needs.TimeLimit > 0 && needs.TimeLimit != s.Needs.TimeLimit, "time", strconv.Itoa(int(needs.TimeLimit/time.Minute)))
	add(needs.Exclusive && !s.Needs.Exclusive, "exclusive", "")
	add(!was.Requeue && s.Requeue, "no-requeue", "")
	add(needs.GPUsPerNode > s.Needs.GPUsPerNode, "gres", fmt.Sprint("gpu:", needs.GPUsPerNode))

	// Until a job has run, the scheduler only guesses at its nodes.
	nodes := 0
	for _, a := range job.Attempts {
		nodes = cmp.Or(nodes, len(a.Nodes))
	}
	otherNodes := func(n int) bool {
		return n > 0 && (n < s.Needs.Nodes || n > max(s.Needs.Nodes, s.Needs.MaxNodes)) && (s.Has("nodes") || !s.Has("ntasks"))
	}
	add(otherNodes(nodes), "nodes", strconv.Itoa(nodes))
	if nodes == 0 && otherNodes(needs.Nodes) {
		r.Notes = append(r.Notes, fmt.Sprintf("the job waited for %d nodes and the template asks for %d: give --nodes if it did", needs.Nodes, s.Needs.Nodes))
	}
	if isArray {
		var indices []int
		for _, task := range tasks {
			_, index, _ := strings.Cut(task.Key.ID(), "_")
			n, _ := strconv.Atoi(index)
			indices = append(indices, n)
		}
		value := script.Indices(indices)
		if s.ArrayLimit > 0 {
			value += fmt.Sprint("%", s.ArrayLimit)
		}
		add(len(tasks) != s.ArrayTasks || !strings.Contains(","+value, fmt.Sprint(",", s.FirstTask)), "array", value)
	}

	if s, err = script.Parse(text, r.Submission.Sbatch...); err != nil {
		return r
	}
	if needs.CPUs != s.Needs.CPUs && !needs.Exclusive && s.Needs.MaxNodes == 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("the job had %d CPUs and the template asks for %d: give --ntasks or --cpus-per-task if it did", needs.CPUs, s.Needs.CPUs))
	}
	if needs.MemoryMiB != 0 && needs.MemoryMiB != s.Needs.MemoryMiB {
		r.Notes = append(r.Notes, fmt.Sprintf("the job had %d MiB a node and the template asks otherwise: give --mem if it did", needs.MemoryMiB))
	}
	return r
}
