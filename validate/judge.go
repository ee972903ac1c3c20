package validate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
	"github.com/reprise/reprise/requeue"
)

func (r *Report) judge(p Plan, site *catalog.Site) {
	r.Ended = time.Now().UTC()
	plain, word := r.trial(Plain), p.Stated
	var recovery []Evidence
	for _, kind := range []Kind{FailedBoot, FailedJob, Eviction} {
		recovery = append(recovery, r.trial(kind).recovery(p.Targets)...)
	}
	r.Criteria = []Criterion{
		criterion("Workflow", plain.completed("The script runs unchanged"), plain.results("Its results are right"),
			stated("Production data volume", word.Data), stated("Scheduler policies", word.Policies),
			stated("Software and licences", word.Licences), stated("Identities", word.Identities)),
		criterion("Scale and quota", r.trial(Scale).scale(p)),
		criterion("Performance", plain.endToEnd("End-to-end time", p.Targets.EndToEnd)),
		criterion("Recovery", append(recovery, r.fallback(p, site))...),
		criterion("Cost", plain.cost(p)...),
		criterion("Operations", r.setUp(), stated("Owner of monitoring", word.Monitoring), stated("Owner of failed scale requests", word.ScaleRequests),
			stated("Owner of patching", word.Patching), stated("Owner of recovering jobs and data", word.Recovery)),
	}
	worst := Passed
	for _, c := range r.Criteria {
		worst = worse(worst, c.Status)
	}
	r.Verdict = cmp.Or(map[Status]string{Failed: "fail", Missing: "unknown"}[worst], "ok")
}

func (r *Report) trial(kind Kind) Trial {
	if i := slices.IndexFunc(r.Trials, func(t Trial) bool { return t.Kind == kind }); i >= 0 {
		return r.Trials[i]
	}
	return Trial{Kind: kind, Trouble: "the trial was not run"}
}

func criterion(name string, evidence ...Evidence) Criterion {
	c := Criterion{name, Passed, evidence}
	for _, e := range evidence {
		c.Status = worse(c.Status, e.Status)
	}
	return c
}

func missing(what, why string) Evidence { return Evidence{What: what, Status: Missing, Note: why} }

func stated(what, word string) Evidence {
	if strings.TrimSpace(word) == "" {
		return missing(what, "this cannot be measured from here, and the plan does not state it")
	}
	return Evidence{What: what, Status: Attested, Note: word}
}

func measured(what string, holds bool, value, target string) Evidence {
	if holds {
		return Evidence{What: what, Status: Passed, Measured: value, Target: target}
	}
	return Evidence{What: what, Status: Failed, Measured: value, Target: target}
}

func within(what string, took time.Duration, target Duration) Evidence {
	if target == 0 {
		return Evidence{What: what, Status: Missing, Measured: requeue.Span(took), Note: "the plan sets no target"}
	}
	return measured(what, took <= time.Duration(target), requeue.Span(took), "at most "+requeue.Span(time.Duration(target)))
}

func (t Trial) done() bool { return t.Trouble == "" && t.Job.State == charging.Completed }

func (t Trial) last() api.Try { return t.Job.Attempts[len(t.Job.Attempts)-1] }

// unfinished says why a trial gives no figures.
func (t Trial) unfinished() string { return cmp.Or(t.Trouble, "the job did not complete") }

func (t Trial) completed(what string) Evidence {
	if t.Trouble != "" && !t.TimedOut {
		return missing(what, t.Trouble)
	}
	e := measured(what, t.done(), string(t.Job.State), string(charging.Completed))
	e.Note = "job " + t.Job.ID + ": " + t.Job.Reason
	return e
}

func (t Trial) results(what string) Evidence {
	switch {
	case !t.done():
		return missing(what, t.unfinished())
	case t.Right == nil:
		return missing(what, "no check was run: give the plan one")
	case *t.Right:
		return measured(what, true, "the check succeeded", "")
	}
	return measured(what, false, "the check failed", "")
}

func (t Trial) endToEnd(what string, target Duration) Evidence {
	if !t.done() {
		return missing(what, t.unfinished())
	}
	took, last := t.last().Ended.Sub(t.Job.Submitted), time.Duration(t.last().Ran)
	e := within(what, took, target)
	e.Note = cmp.Or(e.Note, fmt.Sprintf("%s until the last attempt had its nodes, then %s of staging, compute and saving", requeue.Span(took-last), requeue.Span(last)))
	return e
}

func (t Trial) scale(p Plan) Evidence {
	const what = "Nodes reached at once"
	if t.Trouble != "" && !t.TimedOut {
		return missing(what, t.Trouble)
	}
	reached, note := 0, t.Job.Reason
	if t.done() && t.last().Partition == p.Partition {
		reached, note = len(t.last().Nodes), "all were up after "+requeue.Span(t.last().Started.Sub(t.Job.Submitted))
	}
	e := measured(what, reached >= p.Targets.Nodes, fmt.Sprint(reached), fmt.Sprint("at least ", p.Targets.Nodes))
	e.Note = note
	return e
}

// outcomes has what each fault must have done to its attempt, for the trial to count.
var outcomes = map[Kind]charging.Outcome{FailedBoot: charging.NodeFail, FailedJob: charging.Failed, Eviction: charging.Evicted}

// struck finds the attempt that the fault ended.
func (t Trial) struck() (api.Try, bool) {
	for _, a := range t.Job.Attempts {
		// A paygo node that is taken away counts as failed, not as evicted.
		felt := a.Outcome == outcomes[t.Kind] || t.Kind == Eviction && a.Outcome == charging.NodeFail
		if a.Number == t.Struck && felt && a.Started.IsZero() == (t.Kind == FailedBoot) {
			return a, true
		}
	}
	return api.Try{}, false
}

func (t Trial) recovery(targets Targets) []Evidence {
	after := map[Kind]string{FailedBoot: "Failed boot: ", FailedJob: "Failed job: ", Eviction: "Eviction: "}[t.Kind]
	hit, felt := t.struck()
	if !felt {
		return []Evidence{missing(after+"recovery", cmp.Or(t.Trouble, "the job got past the moment for the fault: lower inject_after, or use a longer job"))}
	}
	evidence := []Evidence{t.completed(after + "the job completes")}
	if !t.done() {
		return evidence
	}
	next := t.last()
	for _, a := range slices.Backward(t.Job.Attempts) {
		if a.Number > hit.Number && !a.Started.IsZero() {
			next = a
		}
	}
	// Whatever was saved counts only if it was then restored, and was saved before the fault: a real one may give no time for more.
	lost := within(after+"work lost", time.Duration(hit.Ran), targets.LostWork)
	switch {
	case next.Restored && hit.WorkLost != nil:
		lost = within(lost.What, time.Duration(max(*hit.WorkLost, t.Unsaved)), targets.LostWork)
	case next.Restored:
		lost = within(lost.What, time.Duration(t.Unsaved), targets.LostWork)
	case t.Job.Options.Restartable && lost.Status == Failed:
		lost = missing(lost.What, "the job keeps its own checkpoints, which Reprise cannot see")
	}
	return append(evidence, t.results(after+"its results are right"),
		within(after+"recovery time", max(0, next.Started.Sub(t.At)), targets.Recovery), lost, t.endToEnd(after+"the deadline is met", targets.Deadline))
}

func (r *Report) fallback(p Plan, site *catalog.Site) Evidence {
	const what = "The fallback size was used"
	home, err := site.Partition(p.Partition)
	if err != nil {
		return missing(what, err.Error())
	}
	for _, t := range r.Trials {
		if _, felt := t.struck(); felt && t.done() {
			if used, err := site.Partition(t.last().Partition); err == nil && used.Size.Name != home.Size.Name {
				return measured(what, true, fmt.Sprintf("job %s completed in %s", t.Job.ID, used.Name), "")
			}
		}
	}
	return missing(what, "no trial completed on another size: set nodes of the fallback size aside too")
}

func (t Trial) cost(p Plan) []Evidence {
	total := missing("Cost per completed job", "")
	compute := missing("Compute", t.unfinished())
	// The institution's part is a cost of the cluster too.
	sum := t.Job.Cost + t.Job.Subsidy
	amount := func(m catalog.Money) string { return strings.TrimSpace(m.String() + " " + t.Job.Currency) }
	if t.done() {
		compute = Evidence{What: compute.What, Status: Passed, Measured: amount(sum), Note: "the job's own time on its nodes, without their booting and idling"}
		if slices.ContainsFunc(t.Job.Attempts, func(a api.Try) bool { return a.Provisional || a.Flag != "" }) {
			compute.Status, compute.Note = Missing, "the price is built in or unknown: give the site its real prices"
		}
	}
	evidence := []Evidence{compute}
	for _, part := range []struct {
		what string
		cost *catalog.Money
	}{{"Storage", p.Stated.StorageCost}, {"Network", p.Stated.NetworkCost}, {"Licences", p.Stated.LicenceCost}} {
		word := ""
		if part.cost != nil {
			word, sum = amount(*part.cost), sum+*part.cost
		}
		evidence = append(evidence, stated(part.what, word))
	}
	switch {
	case criterion("", evidence...).Status == Missing:
		total.Note = "a part of it is missing"
	case p.Targets.Cost == 0:
		total.Measured, total.Note = amount(sum), "the plan sets no target"
	default:
		total = measured(total.What, sum <= p.Targets.Cost, amount(sum), "at most "+amount(p.Targets.Cost))
	}
	return append(evidence, total)
}

func (r *Report) setUp() Evidence {
	const what = "`reprise doctor` finds no fault"
	if len(r.Doctor) == 0 {
		return missing(what, "it made no checks")
	}
	var faults []string
	for _, f := range r.Doctor {
		if !f.OK && !f.Warning {
			faults = append(faults, f.Name+": "+f.Detail)
		}
	}
	e := measured(what, faults == nil, fmt.Sprintf("%d faults in %d checks", len(faults), len(r.Doctor)), "none")
	e.Note = strings.Join(faults, "; ")
	return e
}
