package api

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
	"github.com/reprise/reprise/requeue"
)

// Job is the account of a job that `why` and `drill` give.
type Job struct {
	ID        string           `json:"id"`
	Key       requeue.Key      `json:"key"`
	Name      string           `json:"name"`
	Owner     string           `json:"owner"`
	Project   string           `json:"project"`
	Submitted time.Time        `json:"submitted"`
	State     charging.Outcome `json:"state"`
	Reason    string           `json:"reason"`
	Options   requeue.Options  `json:"options"`
	Attempts  []Try            `json:"attempts"`
	// Cost falls on the project, and Subsidy on the institution.
	Cost     catalog.Money `json:"cost"`
	Subsidy  catalog.Money `json:"subsidy"`
	Currency string        `json:"currency"`
}

// Try is the account of one attempt. It costs nothing until it ends.
type Try struct {
	Number    int              `json:"number"`
	Partition string           `json:"partition"`
	Nodes     []string         `json:"nodes,omitempty"`
	Outcome   charging.Outcome `json:"outcome"`
	Started   time.Time        `json:"started,omitzero"`
	Ended     time.Time        `json:"ended,omitzero"`
	// Placement says why it went where it did, and Ending what became of it.
	Placement string            `json:"placement"`
	Rejected  []requeue.Refusal `json:"rejected,omitempty"`
	NotBefore time.Time         `json:"not_before,omitzero"`
	Ending    string            `json:"ending,omitempty"`

	Restored     bool   `json:"restored"`
	RestoredFrom string `json:"restored_from,omitempty"`
	Saved        string `json:"saved,omitempty"`
	Warning      string `json:"warning,omitempty"`

	Ran      catalog.Duration  `json:"ran"`
	WorkLost *catalog.Duration `json:"work_lost,omitempty"`
	Recovery *catalog.Duration `json:"recovery,omitempty"`
	// Forgone is the wait that Reprise would have saved, had it been allowed to act.
	Forgone catalog.Duration `json:"forgone,omitzero"`

	charging.Charge
	Provisional bool `json:"provisional,omitempty"`
}

// Explain gives the account of a job.
func Explain(job requeue.Job, site *catalog.Site) Job {
	s := job.Submission
	account := Job{
		ID: job.Key.ID(), Key: job.Key, Name: s.Name, Owner: s.Owner, Project: job.Project(), Submitted: s.Submitted,
		State: job.State(), Reason: job.Reason(), Options: job.Options(), Currency: site.Currency,
		Cost: job.Spent(site.Charging, charging.Project), Subsidy: job.Spent(site.Charging, charging.Institution),
	}
	for _, a := range job.Attempts {
		try := Try{
			Number: a.Number, Partition: a.Partition, Nodes: a.Nodes, Outcome: a.Outcome(), Started: a.Started, Ended: a.Stopped(),
			Placement: job.Placement(a), Ending: a.Ending(),
			Restored: a.Work.Restored.Text != "", RestoredFrom: a.Work.Restored.Text, Saved: a.Work.Saved.Text, Warning: a.Work.Unprotected(),
			Ran: catalog.Duration(a.Ran()), WorkLost: ifKnown(a.WorkLost()), Recovery: ifKnown(job.Recovery(a)),
			Forgone: catalog.Duration(job.Forgone(a)), Charge: a.Charge(site.Charging),
			Provisional: slices.ContainsFunc(a.Rates, func(r charging.Rate) bool { return r.Provisional }),
		}
		if a.Terms != nil {
			account.Currency = a.Terms.Currency
		}
		if a.Plan != nil {
			try.Rejected, try.NotBefore = a.Plan.Rejected, a.Plan.NotBefore
			if a.Waiting() && !a.Observed {
				try.Partition = a.Plan.Partition
			}
		}
		account.Attempts = append(account.Attempts, try)
	}
	return account
}

func ifKnown(d time.Duration, known bool) *catalog.Duration {
	if !known {
		return nil
	}
	return new(catalog.Duration(d))
}

// Jobs lists the open jobs that the caller may see, and those that ended within the given time.
func (c *Client) Jobs(ctx context.Context, within time.Duration) ([]Job, error) {
	return call[[]Job](ctx, c, http.MethodGet, "/v1/jobs?within="+url.QueryEscape(within.String()), nil)
}

// Job explains the latest job with the scheduler's id.
func (c *Client) Job(ctx context.Context, id string) (Job, error) {
	return call[Job](ctx, c, http.MethodGet, "/v1/jobs/"+url.PathEscape(id), nil)
}

// Set changes the options of a job, or of every unfinished task of an array.
func (c *Client) Set(ctx context.Context, id string, options []requeue.Option) ([]Job, error) {
	return call[[]Job](ctx, c, http.MethodPatch, "/v1/jobs/"+url.PathEscape(id), options)
}
