package slurm

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// noTask is the task id of a job that is not in an array.
const noTask = "4294967294"

// outputs returns the paths of a batch job's standard output and, if it is
// another file, its standard error.
func (r *jobRow) outputs() (stdout, stderr string) {
	pattern := optional(r.stdout)
	// Older releases print this for no pattern, which is wrong for an array task.
	if pattern == "" || pattern == r.workDir+"/slurm-"+r.rawID+".out" {
		pattern = "slurm-%j.out"
		if r.inArray() {
			pattern = "slurm-%A_%a.out"
		}
	}
	stdout = r.path(pattern)
	if optional(r.stderr) != "" && r.stderr != r.stdout {
		stderr = r.path(r.stderr)
	}
	if stderr == stdout {
		stderr = ""
	}
	return stdout, stderr
}

var (
	placeholder = regexp.MustCompile(`%%|%([0-9]*)([AabJjNnrSstux])`)
	escape      = regexp.MustCompile(`(?s)\\(.?)`)
)

// path expands a file name pattern as slurmstepd does for a batch script.
// It is empty if the name depends on something unknown, such as a node yet to be chosen.
func (r *jobRow) path(pattern string) string {
	known := true
	var name string
	if strings.Contains(pattern, `\`) { // turns every placeholder off
		name = escape.ReplaceAllString(pattern, "$1")
	} else {
		name = placeholder.ReplaceAllStringFunc(pattern, func(match string) string {
			value := r.placeholder(match[len(match)-1], min(number(match[1:]), 10))
			known = known && value != ""
			return value
		})
	}
	switch {
	case !known:
		return ""
	case strings.HasPrefix(pattern, "/"):
		return name
	}
	return strings.TrimSuffix(r.workDir, "/") + "/" + name
}

func (r *jobRow) placeholder(letter byte, width int) string {
	task := noTask
	if r.inArray() {
		task = r.taskID
	}
	var digits string
	switch letter {
	case '%':
		return "%"
	case 's':
		return "batch"
	case 'u':
		return r.user
	case 'x':
		return r.name
	case 'N':
		if r.batchHost == "n/a" {
			return ""
		}
		return optional(r.batchHost)
	case 'A':
		digits = r.arrayID
	case 'a':
		digits = task
	case 'b':
		digits = strconv.Itoa(number(task) % 10)
	case 'j', 'J':
		digits = r.rawID
	case 'r':
		digits = r.restarts
	case 'n', 't':
		digits = "0"
	default:
		return ""
	}
	return fmt.Sprintf("%0*d", width, number(digits))
}
