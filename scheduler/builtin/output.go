package builtin

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/reprise/reprise/scheduler"
)

var placeholder = regexp.MustCompile(`%\d*[%AaJjNnstux]`)

// nameOutput sets and returns the job's output and error files. Until it has nodes, %N stays as it is.
func (j *job) nameOutput() (output, errs string) {
	pattern := "slurm-%j.out"
	if j.script.Array != "" {
		pattern = "slurm-%A_%a.out"
	}
	pattern = cmp.Or(j.script.Output, pattern)
	output, errs = j.expand(pattern), j.expand(cmp.Or(j.script.Error, pattern))
	if j.Output, j.ErrorOutput = output, errs; errs == output {
		j.ErrorOutput = ""
	}
	return output, errs
}

// expand follows "filename pattern" in sbatch's manual.
func (j *job) expand(pattern string) string {
	if strings.EqualFold(pattern, "none") {
		return os.DevNull
	}
	if strings.Contains(pattern, `\`) {
		return resolve(j.workDir, strings.ReplaceAll(pattern, `\`, ""))
	}
	return resolve(j.workDir, placeholder.ReplaceAllStringFunc(pattern, func(found string) string {
		width, _ := strconv.Atoi(found[1 : len(found)-1]) // none is zero
		padded := func(number string) string { return fmt.Sprintf("%0*s", min(width, 10), number) }
		switch found[len(found)-1] {
		case '%':
			return "%"
		case 'A', 'J', 'j':
			return padded(j.number)
		case 'a':
			if j.script.Array == "" {
				return "4294967294" // Slurm's "no value"
			}
			return padded(strconv.Itoa(j.script.FirstTask))
		case 'N':
			if len(j.Nodes) == 0 {
				return "%N"
			}
			return j.Nodes[0]
		case 's':
			return "batch"
		case 'u':
			return j.Owner
		case 'x':
			return j.Name
		}
		return padded("0")
	}))
}

// prepareOutput empties the job's files once, at submission, so that every attempt
// can append. It refuses a job whose output Slurm would lose without a word.
func (j *job) prepareOutput() error {
	output, errs := j.nameOutput()
	paths := slices.DeleteFunc([]string{output, errs}, awaitsNode)
	for _, path := range paths {
		file, err := openOutput(path)
		if err != nil {
			return fmt.Errorf("the job cannot write its output (%w): create the folder, or correct --output and --error", err)
		}
		file.Close()
	}
	for _, path := range paths {
		if isFile(path) && !j.script.Append {
			if err := os.Truncate(path, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func awaitsNode(path string) bool { return strings.Contains(path, "%N") }

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func openOutput(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
}

// liveCopy is the one writer that all jobs' output is copied to.
type liveCopy struct {
	mu sync.Mutex
	to io.Writer
}

// Write never fails: a watcher who leaves must not end the job.
func (l *liveCopy) Write(text []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = l.to.Write(text)
	return len(text), nil
}

// Note implements scheduler.Writer. Every job is the caller's own.
func (c *Cluster) Note(_ context.Context, seen scheduler.Job, line string) error {
	path := seen.Output
	c.mu.Lock()
	if j := c.find(seen.ID); j != nil {
		path = cmp.Or(path, j.Output)
	}
	c.mu.Unlock()
	if awaitsNode(path) || !isFile(path) {
		return nil
	}
	c.noting.Lock()
	defer c.noting.Unlock()
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	line += "\n"
	reader := bufio.NewReaderSize(file, max(len(line), 64<<10))
	for midLine := false; ; {
		text, err := reader.ReadSlice('\n')
		switch {
		case !midLine && string(text) == line:
			return nil
		case errors.Is(err, io.EOF):
			if midLine || len(text) > 0 { // the job died part-way through a line
				line = "\n" + line
			}
			_, err = file.WriteString(line)
			return err
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
		midLine = err != nil
	}
}

// KeepOutput implements scheduler.Writer. No attempt overwrites another's output here.
func (c *Cluster) KeepOutput(context.Context, scheduler.Job, int) error { return nil }
