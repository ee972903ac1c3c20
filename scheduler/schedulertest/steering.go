package schedulertest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/scheduler"
)

func lossAndRequeue(s *suite) {
	ctx := s.Context()
	id := s.submit("--nodes=2")
	first := s.running(id, 1)
	s.must(s.Kill(first.Nodes...))
	s.expect(s.job(id).State == scheduler.Running, "a loss unnoticed until Down", s.job(id))
	for range 2 {
		s.must(s.Scheduler.Down(ctx, first.Nodes, "evicted: spot"))
	}
	waiting := s.await(id, 2, scheduler.Pending)
	s.expect(len(waiting.Nodes) == 0 && waiting.Started.IsZero() && waiting.Ended.IsZero(), "nothing of the lost attempt", waiting)
	s.expect(!waiting.Held && !waiting.Blocked && !waiting.Unfit, "a job free to start again", waiting)
	for _, name := range first.Nodes {
		n := s.node(name)
		s.expect(n.Down && n.Reason == "evicted: spot" && !n.Since.IsZero() && !n.BootFailed && !n.Silent, "a node declared down", n)
	}
	s.ending(first, scheduler.NodeFail)

	moved := s.place(waiting, scheduler.Placement{Partition: s.Partitions[1]})
	s.expect(moved.Partition == s.Partitions[1] && moved.Attempt == 2 && !moved.Unfit, "the move read back", moved)
	second := s.running(id, 2)
	s.expect(second.Partition == s.Partitions[1] && len(second.Nodes) == 2, "two nodes of the other partition", second)
	s.finish(2, 0)
	s.await(id, 2, scheduler.Completed)
	s.ending(second, scheduler.Completed)
}

func backoffAndStaleAttempts(s *suite) {
	ctx := s.Context()
	id := s.submit("")
	first := s.running(id, 1)
	s.lose(first)
	waiting := s.await(id, 2, scheduler.Pending)
	later := time.Now().Add(time.Hour).Truncate(time.Second)
	for range 2 {
		waiting = s.place(waiting, scheduler.Placement{NotBefore: later})
	}
	delayed := func(j scheduler.Job) bool {
		return j.State == scheduler.Pending && j.Attempt == 2 && j.Partition == s.Partitions[0] && j.Eligible.Equal(later) && !j.Held
	}
	s.expect(delayed(waiting), "a delay of an hour, and no hold", waiting)

	stale := func(seen scheduler.Job) {
		s.Helper()
		_, err := s.Scheduler.Place(ctx, []scheduler.Job{seen}, scheduler.Placement{Partition: s.Partitions[1]})
		s.must(err)
		s.must(s.Scheduler.Requeue(ctx, first))
	}
	stale(first)
	s.expect(delayed(s.job(id)), "a later attempt left waiting", s.job(id))

	s.place(waiting, scheduler.Placement{})
	second := s.running(id, 2)
	s.expect(second.Partition == s.Partitions[0] && !slices.Equal(second.Nodes, first.Nodes), "another node of the same partition", second)
	stale(waiting)
	now := s.job(id)
	s.expect(now.State == scheduler.Running && now.Attempt == 2 && now.Partition == s.Partitions[0], "a later attempt left running", now)

	for range 2 {
		s.must(s.Scheduler.Requeue(ctx, second))
	}
	s.await(id, 3, scheduler.Pending)
	s.ending(second, scheduler.Pending)
}

func noRequeue(s *suite) {
	id := s.submit("--no-requeue")
	job := s.running(id, 1)
	s.expect(!job.Requeue, "a job that may not run again", job)
	s.lose(job)
	lost := s.await(id, 1, scheduler.NodeFail)
	s.ending(job, scheduler.NodeFail)
	_ = s.Scheduler.Requeue(s.Context(), lost) // it may refuse, or do nothing
	s.expect(s.job(id).State == scheduler.NodeFail, "the job left as it ended", s.job(id))
}

func failAndRevive(s *suite) {
	id := s.submit("")
	first := s.running(id, 1)
	s.finish(1, 3)
	failed := s.await(id, 1, scheduler.Failed)
	s.ending(first, scheduler.Failed)
	for range 2 {
		s.must(s.Scheduler.Requeue(s.Context(), failed))
	}
	s.place(s.await(id, 2, scheduler.Pending), scheduler.Placement{Partition: s.Partitions[1]})
	s.finish(2, 0)
	s.await(id, 2, scheduler.Completed)
}

func cancel(s *suite) {
	id := s.submit("")
	job := s.running(id, 1)
	s.must(s.Cancel(id))
	_ = s.Scheduler.Requeue(s.Context(), job) // it may refuse while the job is completing
	s.await(id, 1, scheduler.Cancelled)
	s.must(s.Scheduler.Requeue(s.Context(), job))
	s.expect(s.job(id).State == scheduler.Cancelled, "a cancelled job left cancelled", s.job(id))
	s.ending(job, scheduler.Cancelled)
}

func held(s *suite) {
	id := s.submit("--hold")
	_, err := s.Scheduler.Place(s.Context(), []scheduler.Job{s.job(id)}, scheduler.Placement{Partition: s.Partitions[1]})
	s.must(err)
	job := s.job(id)
	s.expect(job.State == scheduler.Pending && job.Held && job.Partition == s.Partitions[0], "a held job left alone", job)
	s.expect(job.Started.IsZero() && len(job.Nodes) == 0, "no start and no nodes", job)
}

func drainAndResume(s *suite) {
	ctx := s.Context()
	id := s.submit("")
	job := s.running(id, 1)
	for range 2 {
		s.must(s.Scheduler.Drain(ctx, job.Nodes, "slow link"))
	}
	n := s.node(job.Nodes[0])
	s.expect(n.Drained && !n.Down && n.Reason == "slow link" && !n.Since.IsZero(), "a drained node", n)
	s.finish(1, 0)
	s.await(id, 1, scheduler.Completed)

	next := s.await(s.submit(""), 1, scheduler.Completed)
	s.expect(len(next.Nodes) == 1 && next.Nodes[0] != n.Name, "the next job on another node", next)

	s.must(s.Scheduler.Down(ctx, next.Nodes, "suspect"))
	both := []string{n.Name, next.Nodes[0]}
	for range 2 {
		s.must(s.Scheduler.Resume(ctx, both))
	}
	for _, name := range both {
		n := s.node(name)
		s.expect(!n.Drained && !n.Down && n.Reason == "", "a node back in service", n)
	}
}

func notes(s *suite) {
	const note = "reprise: evicted; it's `not` $(run) -n 100%s"
	ctx := s.Context()
	id := s.submit("")
	s.lose(s.running(id, 1))
	waiting := s.await(id, 2, scheduler.Pending)
	waiting = s.place(waiting, scheduler.Placement{NotBefore: time.Now().Add(time.Hour)})
	for range 2 {
		s.must(s.Scheduler.Note(ctx, waiting, note))
	}
	text, err := os.ReadFile(waiting.Output)
	s.must(err)
	first := "attempt 1 in " + s.Partitions[0] + "\n"
	s.expect(string(text) == first+note+"\n", "the note once, after the job's output", string(text))

	for range 2 {
		s.must(s.Scheduler.KeepOutput(ctx, waiting, 1))
	}
	s.place(waiting, scheduler.Placement{Partition: s.Partitions[1]})
	s.running(id, 2)
	// Where it is kept is the scheduler's choice, so long as it is in the same folder.
	var kept []byte
	entries, err := os.ReadDir(s.dir)
	s.must(err)
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(s.dir, entry.Name()))
		s.must(err)
		kept = append(kept, text...)
	}
	s.expect(strings.Contains(string(kept), first), "the first attempt's output kept", string(kept))
}
