// Package notify works out what people should be told of jobs and projects,
// and says it by mail and webhook.
package notify

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging/ledger"
	"github.com/reprise/reprise/charging/project"
	"github.com/reprise/reprise/requeue"
)

// Notice is one thing to tell. Its ID follows from what happened, so it is the
// same however often that is seen, and for every task of an array.
type Notice struct {
	ID    string        `json:"id"`
	Topic catalog.Topic `json:"topic"`
	Time  time.Time     `json:"time"`
	// Users are those whom it concerns.
	Users   []string `json:"users"`
	Project string   `json:"project,omitempty"`
	Job     string   `json:"job,omitempty"`
	// Title and Text are plain lines.
	Title string   `json:"title"`
	Text  []string `json:"text"`
}

func identify(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", fmt.Sprintln(parts...)))
	return fmt.Sprintf("%x", sum[:16])
}

// line keeps users' text on one line, and within bounds.
func line(text string, most int) string {
	return fmt.Sprintf("%.*s", most, strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text))
}

// OfJob lists what a job's record gives cause to tell its owner.
func OfJob(job requeue.Job, site *catalog.Site, now time.Time) (notices []Notice) {
	if job.Submission.Seen.IsZero() {
		return nil
	}
	id, options, latest := job.Key.ID(), job.Options(), job.Latest()
	array, _, isTask := strings.Cut(id, "_")
	// occasion tells a cause that has come anew from one that was told of.
	tell := func(topic catalog.Topic, occasion any, headline string, text ...string) {
		subject := "Job " + id
		if isTask {
			subject = "A task of array " + array
			text = append(text, "This was task "+id+". The other tasks of the array send no such message; `reprise jobs` lists them.")
		}
		for i := range text {
			text[i] = line(text[i], 1000)
		}
		notices = append(notices, Notice{
			ID: identify(topic, cmp.Or(job.Array(), string(job.Key)), occasion), Topic: topic, Time: now.UTC(),
			Users: []string{job.Submission.Owner}, Project: job.Project(), Job: id,
			Title: fmt.Sprintf("%s (%s) %s", subject, line(job.Submission.Name, 60), headline),
			Text:  append(text, "For more: reprise why "+id),
		})
	}
	if a, moved := moveToPaygo(job, site); moved {
		p, _ := site.Partition(a.Plan.Partition)
		tell(catalog.MovedToPaygo, nil, "has moved to paygo", "It "+a.Plan.Reason+".",
			fmt.Sprintf("A node there costs %s %s an hour. To bound the bill: reprise set %s --max-cost=AMOUNT", site.Price(p, now).Hourly, site.Currency, array))
	}
	if job.State().Ended() {
		return notices
	}
	if plan := latest.Plan; plan != nil && plan.Stopped && latest.Waiting() && !latest.Observed {
		occasion := []any{options.MaxCost, options.MaxAttempts}
		if !isTask {
			occasion = append(occasion, latest.Number)
		}
		tell(catalog.WaitingOnOwner, occasion, "waits for you", "It "+plan.Reason)
	}
	if risk := deadlineRisk(job, site); risk != nil {
		tell(catalog.DeadlineAtRisk, options.FinishBy.Unix(), "may miss its deadline", risk...)
	}
	if why := unsaved(job, site); why != "" {
		tell(catalog.NotCheckpointing, nil, "is not saving its work", why)
	}
	return notices
}

func onPaygo(site *catalog.Site, partition string) bool {
	p, err := site.Partition(partition)
	return err == nil && p.Tier == catalog.Paygo
}

// moveToPaygo finds a move that the scheduler has carried out.
func moveToPaygo(job requeue.Job, site *catalog.Site) (requeue.Attempt, bool) {
	for _, a := range job.Attempts {
		if p := a.Plan; p != nil && p.Moved && !a.Observed && a.In(p.Partition) && onPaygo(site, p.Partition) && !onPaygo(site, p.From) {
			return a, true
		}
	}
	return requeue.Attempt{}, false
}

func deadlineRisk(job requeue.Job, site *catalog.Site) (text []string) {
	latest, finishBy := job.Latest(), job.Options().FinishBy
	if finishBy.IsZero() {
		return nil
	}
	if job.Overdue != "" {
		text = append(text, "As things stand, "+job.Overdue)
	}
	// Paygo is considered for such a job only when its time runs short.
	if plan := latest.Plan; plan != nil && latest.Waiting() && !onPaygo(site, plan.Partition) {
		for _, refusal := range plan.Rejected {
			if onPaygo(site, refusal.Partition) {
				text = append(text, "It cannot go to "+refusal.Partition+": "+refusal.Reason)
			}
		}
	}
	if text == nil {
		return nil
	}
	return slices.Insert(text, 0, "It should finish by "+finishBy.UTC().Format("2006-01-02 15:04 MST")+", and time is short.")
}

// unsaved speaks of a job that never asked for checkpoints only once that has cost it real work.
func unsaved(job requeue.Job, site *catalog.Site) string {
	if warning := job.Latest().Work.Unprotected(); warning != "" {
		return "An eviction would lose its work: " + warning
	}
	if job.Options().Restartable || slices.ContainsFunc(job.Attempts, func(a requeue.Attempt) bool { return a.Work.Protected() }) {
		return ""
	}
	for _, a := range job.Attempts {
		if a.Outcome().Lost() && a.Ran() > 0 && a.Ran() >= time.Duration(site.Policy.LongAttempt) {
			return fmt.Sprintf("Attempt %d %s, and Reprise holds no checkpoint of it. Run the program under `reprise run`, or say #REPRISE --restartable if it resumes by itself.", a.Number, a.Ending())
		}
	}
	return ""
}

// OfProject tells a project's administrators that its funds are low, once for each level of funding.
// Holds are left out, since most of what they set aside comes back.
func OfProject(p project.Project, tally ledger.Tally, site *catalog.Site, now time.Time) []Notice {
	left, percent := tally.Funded-tally.Paid, site.Notifications.LowFundsPercent
	ended := !p.End.IsZero() && now.After(p.Expires())
	if percent == 0 || ended || tally.Funded <= 0 || left >= tally.Funded/100*catalog.Money(min(percent, 100)) {
		return nil
	}
	users := p.Admins
	if len(users) == 0 {
		users = site.Service.Admins
	}
	return []Notice{{
		ID: identify(catalog.FundsLow, p.Name, tally.Funded), Topic: catalog.FundsLow, Time: now.UTC(), Users: users, Project: p.Name,
		Title: "Project " + p.Name + " is low on funds",
		Text: []string{
			fmt.Sprintf("It has %s of its %s %s left, and its jobs hold %s.", left, tally.Funded, site.Currency, tally.Held),
			"Jobs that it cannot fund are refused, or wait. For more: reprise project show " + p.Name,
		},
	}}
}
