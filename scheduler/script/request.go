package script

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/reprise/reprise/catalog"
)

// maxCount is far above any real job, and low enough that products cannot overflow.
const maxCount = 1 << 20

// request holds the options from which Needs is worked out. Zero is unset.
type request struct {
	nodes, maxNodes, minCPUs             int
	gres, gpus, gpusPerNode, gpusPerTask int
	memory, memoryPerCPU, memoryPerGPU   int64
}

func (s *Script) applyOptions() error {
	var r request
	memory := ""
	for _, d := range s.Options {
		if d.setsMemory() {
			if memory != "" && memory != d.Name {
				return faultAt(d.Line, "--%s cannot go with --%s: keep one of them", d.Name, memory)
			}
			memory = d.Name
		}
		if err := s.apply(&r, d); err != nil {
			return faultAt(d.Line, "--%s cannot be %.40q: %w", d.Name, d.Value, err)
		}
	}
	s.size(r)
	return nil
}

func (s *Script) apply(r *request, d Directive) (err error) {
	switch d.Name {
	case "job-name":
		s.Name = d.Value
	case "partition":
		s.Partition = d.Value
	case "account":
		s.Account = d.Value
	case "output":
		s.Output = d.Value
	case "error":
		s.Error = d.Value
	case "chdir":
		s.Chdir = d.Value
	case "open-mode":
		s.Append, err = appends(d.Value)
	case "requeue", "no-requeue":
		s.Requeue = d.Name == "requeue"
	case "array":
		s.Array = d.Value
		err = s.readArray()
	case "time":
		s.Needs.TimeLimit, err = timeLimit(d.Value)
	case "exclusive":
		s.Needs.Exclusive, err = exclusive(d.Value)
	case "nodes":
		r.nodes, r.maxNodes, err = nodeRange(d.Value)
	case "ntasks":
		s.Tasks, err = count(d.Value)
	case "ntasks-per-node", "tasks-per-node":
		s.TasksPerNode, err = count(d.Value)
	case "cpus-per-task":
		s.CPUsPerTask, err = count(d.Value)
	case "mincpus":
		r.minCPUs, err = count(d.Value)
	case "mem":
		r.memory, err = mebibytes(d.Value)
	case "mem-per-cpu":
		r.memoryPerCPU, err = mebibytes(d.Value)
	case "mem-per-gpu":
		r.memoryPerGPU, err = mebibytes(d.Value)
	case "gres":
		r.gres, err = gresGPUs(d.Value)
	case "gpus":
		r.gpus, err = gpuCount(d.Value)
	case "gpus-per-node":
		r.gpusPerNode, err = gpuCount(d.Value)
	case "gpus-per-task":
		r.gpusPerTask, err = gpuCount(d.Value)
	}
	return err
}

// size works out the least that the job needs, with its tasks spread evenly.
func (s *Script) size(r request) {
	nodes := max(r.nodes, 1)
	if s.Tasks > 0 {
		if s.TasksPerNode > 0 {
			nodes = max(nodes, min(divideUp(s.Tasks, s.TasksPerNode), cmp.Or(r.maxNodes, maxCount)))
		}
		nodes = min(nodes, s.Tasks)
	}
	s.Tasks = cmp.Or(s.Tasks, min(nodes*max(s.TasksPerNode, 1), maxCount))
	s.CPUsPerTask = max(s.CPUsPerTask, 1)

	// Without a node count, Slurm spreads the tasks over as many nodes as it takes.
	perNode := max(min(s.TasksPerNode, s.Tasks), 1)
	if r.maxNodes > 0 {
		perNode = max(perNode, divideUp(s.Tasks, r.maxNodes))
	}
	n := &s.Needs
	if n.Nodes = nodes; r.maxNodes > max(r.nodes, nodes) {
		n.MaxNodes = r.maxNodes
	}
	n.CPUs = max(s.Tasks*s.CPUsPerTask, nodes*r.minCPUs)
	n.CPUsPerNode = max(perNode*s.CPUsPerTask, r.minCPUs)
	n.GPUsPerNode = max(r.gres, r.gpusPerNode, divideUp(r.gpus, max(nodes, r.maxNodes)), perNode*r.gpusPerTask)
	n.MemoryMiB = max(r.memory,
		r.memoryPerCPU*int64(min(n.CPUsPerNode, maxCount)),
		r.memoryPerGPU*int64(min(n.GPUsPerNode, maxCount)))
}

func divideUp(a, b int) int { return (a + b - 1) / b }

func count(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > maxCount {
		return 0, fmt.Errorf("give a whole number from 1 to %d", maxCount)
	}
	return n, nil
}

// nodeRange reads 2, 2-4, or the lists and steps of Slurm 23.02: 2,4,8 and 2-8:2.
func nodeRange(text string) (least, most int, err error) {
	wrong := errors.New("give a count or a range, like 2 or 2-4")
	for part := range strings.SplitSeq(text, ",") {
		part, _, _ = strings.Cut(part, ":")
		from, to, _ := strings.Cut(part, "-")
		low, lowErr := count(from)
		high, highErr := count(cmp.Or(to, from))
		if lowErr != nil || highErr != nil || high < low {
			return 0, 0, wrong
		}
		least, most = min(cmp.Or(least, low), low), max(most, high)
	}
	return least, most, nil
}

var memorySize = regexp.MustCompile(`^(\d{1,12})(?:([KMGT])B?)?$`)

func mebibytes(text string) (int64, error) {
	if match := memorySize.FindStringSubmatch(strings.ToUpper(text)); match != nil {
		n, _ := strconv.ParseInt(match[1], 10, 64) // the pattern admits only digits
		shift := 10 * strings.Index("KMGT", cmp.Or(match[2], "M"))
		if n <= 1<<50>>shift {
			return (n<<shift + 1023) >> 10, nil
		}
	}
	return 0, errors.New("give a whole number and a unit, like 500M or 4G")
}

// gpuCount adds up a list such as 2 or a100:1,v100:2. A type alone is one GPU.
func gpuCount(text string) (total int, err error) {
	for item := range strings.SplitSeq(text, ",") {
		last := item[strings.LastIndexByte(item, ':')+1:]
		n, err := strconv.Atoi(last)
		if last != "" && strings.Trim(last, "-.0123456789") != "" {
			n, err = 1, nil
		}
		if err != nil || n < 0 || n > maxCount-total {
			return 0, errors.New("give a count of GPUs, like --gres=gpu:2 or --gpus=a100:2")
		}
		total += n
	}
	return total, nil
}

func gresGPUs(text string) (int, error) {
	items := []string{"0"}
	for item := range strings.SplitSeq(text, ",") {
		if name, _, _ := strings.Cut(item, ":"); name == "gpu" {
			items = append(items, item)
		}
	}
	return gpuCount(strings.Join(items, ","))
}

// timeLimit is zero for no limit. Slurm counts in minutes, and rounds up.
func timeLimit(text string) (time.Duration, error) {
	if text == "-1" || strings.EqualFold(text, "infinite") || strings.EqualFold(text, "unlimited") {
		return 0, nil
	}
	limit, err := catalog.ParseDuration(text)
	if err != nil || strings.Trim(text, "0123456789:-") != "" {
		return 0, errors.New("give minutes, or a time like 1:30:00 or 2-12:00:00")
	}
	return (limit + time.Minute - 1).Truncate(time.Minute), nil
}

// exclusive reports whether the job has its nodes to itself. With user or mcs it may share them.
func exclusive(kind string) (bool, error) {
	switch strings.ToLower(kind) {
	case "", "exclusive", "topo":
		return true, nil
	case "user", "mcs", "oversubscribe":
		return false, nil
	}
	return false, errors.New("give it no value, or user or mcs")
}

func appends(mode string) (bool, error) {
	switch fmt.Sprintf("%.1s", strings.ToLower(mode)) {
	case "a":
		return true, nil
	case "t":
		return false, nil
	}
	return false, errors.New("give append or truncate")
}
