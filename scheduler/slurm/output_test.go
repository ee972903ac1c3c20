package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/reprise/reprise/scheduler"
	"github.com/reprise/reprise/scheduler/slurm/slurmtest"
)

func TestOutputIsHandledAsItsOwner(t *testing.T) {
	t.Parallel()
	l := start(t, slurmtest.Options{Conf: []string{brisk}})
	id := l.SubmitAs("nobody", `printf warning >&2; `+forever, "--output=out", "--error=err")
	job := l.lose(l.running(id, 1))
	must(t, l.slurm.KeepOutput(t.Context(), job, 1))
	l.place(job, "")
	l.running(id, 2)
	must(t, l.slurm.KeepOutput(t.Context(), job, 1)) // too late to matter, and harmless
	must(t, l.slurm.Note(t.Context(), job, "resumed"))
	for name, want := range map[string]string{"out.attempt-1": "attempt 1\n", "err.attempt-1": "warning", "out": "attempt 2\nresumed\n"} {
		info, err := os.Stat(filepath.Join(l.Dir, name))
		must(t, err)
		expect(t, l.read(name) == want && int(info.Sys().(*syscall.Stat_t).Uid) == job.UID, name+" to be the owner's, with "+want, l.read(name))
	}

	private := filepath.Join(l.Data, "private")
	must(t, os.WriteFile(private, []byte("root's\n"), 0o660))
	job.Output, job.ErrorOutput = filepath.Join(l.Dir, "link"), ""
	must(t, l.Command("nobody", "ln", "-s", private, job.Output).Run())
	errNote, errKeep := l.slurm.Note(t.Context(), job, "note"), l.slurm.KeepOutput(t.Context(), job, 1)
	expect(t, errNote != nil && errKeep != nil, "both refused", errNote, errKeep)
	expect(t, l.read(private) == "root's\n" && l.read("link.attempt-1") == "", "another's file neither written nor read")
}

func TestOutputFiles(t *testing.T) {
	t.Parallel()
	l := start(t, slurmtest.Options{})
	ctx := t.Context()
	withOutput := func(name, text string) scheduler.Job {
		job := scheduler.Job{ID: "1", UID: os.Geteuid(), Output: filepath.Join(l.Dir, name), Submitted: time.Now()}
		if text != "" {
			must(t, os.WriteFile(job.Output, []byte(text), 0o600))
		}
		return job
	}

	cut := withOutput("cut", "bin\x00ary, cut sh")
	for _, line := range []string{"attempt 12", "attempt 1", "attempt 12", "two\nlines"} {
		must(t, l.slurm.Note(ctx, cut, line))
	}
	expect(t, l.read("cut") == "bin\x00ary, cut sh\nattempt 12\nattempt 1\ntwo lines\n", "each note once, on a line of its own", l.read("cut"))

	must(t, syscall.Mkfifo(filepath.Join(l.Dir, "fifo"), 0o600))
	for _, path := range []string{os.DevNull, "/dev/zero", "/dev/stdout", "", l.Dir, filepath.Join(l.Dir, "fifo")} {
		job := scheduler.Job{UID: os.Geteuid(), Output: path}
		must(t, l.slurm.Note(ctx, job, "note"))
		must(t, l.slurm.KeepOutput(ctx, job, 1))
	}
	must(t, l.slurm.KeepOutput(ctx, withOutput("absent", ""), 1))
	copies, _ := filepath.Glob(filepath.Join(l.Data, "*", "*.attempt-*"))
	expect(t, len(copies) == 0, "no copy of what is not a file", copies)

	stale := withOutput("reused.attempt-1", "an earlier job's")
	must(t, os.Chtimes(stale.Output, time.Time{}, time.Now().Add(-time.Hour)))
	must(t, l.slurm.KeepOutput(ctx, withOutput("reused", "this job's"), 1))
	expect(t, l.read("reused.attempt-1") == "this job's" && l.read("reused.attempt-1.~1~") == "an earlier job's", "both jobs' output kept")

	shared := withOutput("shared", "")
	var notes sync.WaitGroup
	for i := range 200 {
		notes.Go(func() { expect(t, l.slurm.Note(ctx, shared, fmt.Sprint("task ", i/2)) == nil, "a note") })
	}
	notes.Wait()
	expect(t, strings.Count(l.read("shared"), "\n") == 100, "each of 100 notes once", l.read("shared"))
}

func TestNoCopyWhereSlurmAppends(t *testing.T) {
	t.Parallel()
	l := start(t, slurmtest.Options{Conf: []string{brisk, "JobFileAppend=1"}})
	job := l.lose(l.running(l.Submit(forever, "--output=out"), 1))
	must(t, l.slurm.KeepOutput(t.Context(), job, 1))
	l.place(job, "")
	l.running(job.ID, 2)
	expect(t, l.read("out") == "attempt 1\nattempt 2\n" && l.read("out.attempt-1") == "", "both attempts in one file", l.read("out"))
}
