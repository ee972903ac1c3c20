package gateway

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/requeue"
)

func (c caller) sees(job requeue.Job) bool {
	return !job.Submission.Seen.IsZero() && (c.admin || c.uid == job.Submission.UID)
}

func (g *Gateway) listJobs(ctx context.Context, c call) (any, error) {
	since, err := g.since(c)
	if err != nil {
		return nil, err
	}
	open, err := g.Records.Jobs.Open(ctx)
	if err != nil {
		return nil, err
	}
	recent, err := g.Records.Jobs.ChangedSince(ctx, since)
	if err != nil {
		return nil, err
	}
	newest := map[requeue.Key]requeue.Job{}
	for _, job := range append(open, recent...) {
		if c.caller.sees(job) {
			newest[job.Key] = job
		}
	}
	jobs := make([]api.Job, 0, len(newest))
	for _, job := range newest {
		jobs = append(jobs, api.Explain(job, g.Site))
	}
	slices.SortFunc(jobs, func(a, b api.Job) int {
		return cmp.Or(a.Submitted.Compare(b.Submitted), len(a.ID)-len(b.ID), strings.Compare(a.ID, b.ID))
	})
	return jobs, nil
}

// find returns the caller's latest job with the id, or the tasks of their latest array with it.
// Somebody else's job looks the same as none.
func (g *Gateway) find(ctx context.Context, c call) (jobs []requeue.Job, err error) {
	id := c.PathValue("id")
	look := g.Records.Jobs.Array
	if strings.Contains(id, "_") {
		look = g.Records.Jobs.WithID
	}
	if len(id) <= 64 {
		if jobs, err = look(ctx, id); err != nil {
			return nil, err
		}
	}
	jobs = slices.DeleteFunc(jobs, func(job requeue.Job) bool { return !c.caller.sees(job) })
	if len(jobs) == 0 {
		return nil, refuse(http.StatusNotFound, "you have no job %.64q that Reprise knows of: `reprise jobs` lists them, and a new one takes a few seconds to appear", id)
	}
	if last := jobs[len(jobs)-1]; last.Key.ID() == id {
		return []requeue.Job{last}, nil
	}
	return slices.DeleteFunc(jobs, func(job requeue.Job) bool { return job.Key.ID() == id }), nil
}

func (g *Gateway) explainJob(ctx context.Context, c call) (any, error) {
	jobs, err := g.find(ctx, c)
	if err != nil {
		return nil, err
	}
	if id := c.PathValue("id"); jobs[0].Key.ID() != id {
		return nil, refuse(http.StatusBadRequest, "%s is an array: name one of its tasks, such as %s", id, jobs[0].Key.ID())
	}
	return g.explain(ctx, jobs[0]), nil
}

func (g *Gateway) setJob(ctx context.Context, c call) (any, error) {
	changes, err := input[[]requeue.Option](c)
	if err != nil {
		return nil, err
	}
	now := g.Now()
	amend := func(options requeue.Options) (requeue.Options, error) {
		for _, change := range changes {
			if err := options.Set(g.Site, change, now); err != nil {
				return options, refuse(http.StatusBadRequest, "%v", err)
			}
		}
		options.Fault = ""
		return options, nil
	}
	if _, err := amend(requeue.Options{}); err != nil {
		return nil, err
	}
	jobs, err := g.find(ctx, c)
	if err != nil {
		return nil, err
	}
	var changed []api.Job
	for _, job := range jobs {
		if job.State().Ended() {
			continue
		}
		job, err = g.Revise(ctx, job.Key, func(job *requeue.Job) {
			options, _ := amend(job.Options()) // checked above
			job.Amended = &options
		})
		if err != nil {
			return nil, err
		}
		changed = append(changed, api.Explain(job, g.Site))
	}
	if changed == nil {
		return nil, refuse(http.StatusConflict, "job %s has ended, so its options no longer matter", c.PathValue("id"))
	}
	return changed, nil
}
