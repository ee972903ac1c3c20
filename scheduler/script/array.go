package script

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxIndex is the highest that Slurm can be set to allow.
const maxIndex = 4_000_000

var arrayIndices = regexp.MustCompile(`^\[?(\d{1,7}(?:-\d+(?::\d+)?)?(?:,\d+(?:-\d+(?::\d+)?)?)*)\]?(?:%(\d+))?$`)

// readArray counts an index twice if two ranges name it, which errs on the dear side.
func (s *Script) readArray() error {
	wrong := errors.New("give indices like 0-15, 1,3,5 or 1-100%10")
	match := arrayIndices.FindStringSubmatch(s.Array)
	if match == nil {
		return wrong
	}
	s.ArrayTasks = 0
	s.ArrayLimit, _ = strconv.Atoi(match[2])
	for part := range strings.SplitSeq(match[1], ",") {
		part, stride, _ := strings.Cut(part, ":")
		from, to, _ := strings.Cut(part, "-")
		// The pattern admits only digits, and too many of them read as the largest number.
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(cmp.Or(to, from))
		step, _ := strconv.Atoi(cmp.Or(stride, "1"))
		if last < first || last > maxIndex || step < 1 {
			return wrong
		}
		if s.ArrayTasks == 0 {
			s.FirstTask = first
		}
		s.ArrayTasks = min(s.ArrayTasks+(last-first)/step+1, maxIndex+1)
	}
	return nil
}

// Indices writes the value of --array that names just these tasks.
func Indices(tasks []int) string {
	tasks = slices.Compact(slices.Sorted(slices.Values(tasks)))
	var parts []string
	for len(tasks) > 0 {
		run := 1
		for run < len(tasks) && tasks[run] == tasks[0]+run {
			run++
		}
		part := strconv.Itoa(tasks[0])
		if run > 1 {
			part += "-" + strconv.Itoa(tasks[run-1])
		}
		parts, tasks = append(parts, part), tasks[run:]
	}
	return strings.Join(parts, ",")
}
