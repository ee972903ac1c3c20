package health

import (
	"maps"
	"slices"
	"strconv"
	"time"
)

const (
	// idleEnough keeps a scheduled check off a node that is only between two jobs.
	idleEnough = 10 * time.Minute
	// quietAfter keeps failing jobs, or a full check that never begins, from having a node checked again and again.
	quietAfter = time.Hour
	// leastCompany is a pair and the third node that tells which of them is slow.
	leastCompany = 3
	keptRuns     = 64
)

// Fleet is the record of what is being checked, and which nodes are to be kept from jobs.
type Fleet struct {
	Surveys []*Survey `json:"surveys,omitempty"`
	// Runs lists the latest that a person asked for.
	Runs    []Run               `json:"runs,omitempty"`
	History map[string]Visit    `json:"history,omitempty"`
	Faults  map[string]Fault    `json:"faults,omitempty"`
	Peers   map[string]Peers    `json:"peers,omitempty"`
	Removed map[string]Removals `json:"removed,omitempty"`
}

// Run is one request for checks, which has a survey for each size.
type Run struct {
	ID      string    `json:"id"`
	Started time.Time `json:"started"`
	Rounds  int       `json:"rounds"`
}

// Visit says when a node was last checked.
type Visit struct {
	Any time.Time `json:"any"`
	// Full is the last full check, or else the first of any kind.
	Full time.Time `json:"full"`
	// Again is when it is to have a quick check ahead of its schedule.
	Again time.Time `json:"again,omitzero"`
}

func (f *Fleet) init() {
	ensure(&f.History)
	ensure(&f.Faults)
	ensure(&f.Peers)
	ensure(&f.Removed)
}

func ensure[V any](m *map[string]V) {
	if *m == nil {
		*m = map[string]V{}
	}
}

// Holds returns the nodes that are to be kept empty, each with the run that it serves first.
func (f *Fleet) Holds() map[string]string {
	holds := map[string]string{}
	for _, s := range f.current() {
		for _, node := range s.members() {
			holds[node] = s.Run
		}
	}
	return holds
}

// current leaves out the surveys that wait for an earlier one's nodes.
func (f *Fleet) current() (surveys []*Survey) {
	taken := map[string]bool{}
	for _, s := range f.Surveys {
		members := s.members()
		if !slices.ContainsFunc(members, func(node string) bool { return taken[node] }) {
			surveys = append(surveys, s)
		}
		for _, node := range members {
			taken[node] = true
		}
	}
	return surveys
}

// Request has the nodes checked as soon as may be.
func (f *Fleet) Request(id string, suite Task, nodes []string, w World) Run {
	run := Run{ID: id, Started: w.Now}
	f.Runs = append(f.Runs[max(0, len(f.Runs)+1-keptRuns):], run)
	f.open(id, suite, nodes, w)
	return run
}

// open adds a survey for each size. Idle nodes join one that is too small to test links.
func (f *Fleet) open(run string, suite Task, nodes []string, w World) {
	bySize := map[string][]string{}
	for _, node := range slices.Compact(slices.Sorted(slices.Values(nodes))) {
		bySize[w.Roster[node].Size] = append(bySize[w.Roster[node].Size], node)
	}
	holds := f.Holds()
	for _, size := range sortedKeys(bySize) {
		s := &Survey{Run: run, Size: size, Suite: suite, Nodes: bySize[size]}
		for _, node := range s.Nodes {
			if why := w.Roster.excuse(node); why != "" {
				s.drop(node, why)
			}
		}
		if able := len(s.members()); suite == Full && able > 0 && w.linked(size) {
			for _, node := range sortedKeys(w.Roster) {
				if able < leastCompany && w.Roster[node].Size == size && w.Roster.excuse(node) == "" && f.Faults[node].At.IsZero() && holds[node] == "" && !slices.Contains(s.Nodes, node) {
					s.Nodes, able = append(s.Nodes, node), able+1
				}
			}
		}
		f.Surveys = append(f.Surveys, s)
	}
}

func (w World) linked(size string) bool {
	standard, _ := StandardOf(w.Site, size)
	return standard.RDMA
}

// Suspect has each node checked when it is next idle, unless it has just been.
func (f *Fleet) Suspect(nodes []string, at time.Time) {
	for _, node := range nodes {
		if visit, known := f.History[node]; known && visit.Again.IsZero() && at.Sub(visit.Any) > quietAfter {
			visit.Again = at
			f.History[node] = visit
		}
	}
}

// Step moves every survey on, and opens those that are due. It returns the
// reports of the surveys that have ended, and the orders that are unanswered.
func (f *Fleet) Step(w World) (reports []Report, orders map[string]Order) {
	f.init()
	orders = map[string]Order{}
	for _, s := range f.current() {
		if !s.advance(w) {
			if s.Round > 0 && s.Deadline.Sub(w.Now) > grace {
				maps.Copy(orders, s.awaited(w))
			}
			continue
		}
		reports = append(reports, f.conclude(s.reports(w), s.Suite, w)...)
		f.Surveys = slices.DeleteFunc(f.Surveys, func(other *Survey) bool { return other == s })
		if i := slices.IndexFunc(f.Runs, func(r Run) bool { return r.ID == s.Run }); i >= 0 {
			f.Runs[i].Rounds = max(f.Runs[i].Rounds, s.Round)
		}
	}
	f.openDue(w)
	maps.DeleteFunc(f.History, func(node string, visit Visit) bool {
		return w.Roster[node].State == "" && w.Now.Sub(visit.Any) > 7*24*time.Hour
	})
	return reports, orders
}

func (f *Fleet) openDue(w World) {
	due, taken := map[Task][]string{}, map[string]bool{}
	for _, s := range f.Surveys {
		for _, node := range s.Nodes {
			taken[node] = true
		}
	}
	every := time.Duration(w.Site.Health.Every)
	for node, seat := range w.Roster {
		switch visit, known := f.History[node]; {
		case seat.State != Idle || taken[node]:
		case !known || visit.Any.Before(seat.Booted) || !visit.Again.IsZero() && !w.Now.Before(visit.Again):
			due[Quick] = append(due[Quick], node)
		case every > 0 && w.Now.Sub(visit.Full) >= every && w.Now.Sub(visit.Any) >= min(every, quietAfter) && w.Now.Sub(seat.Since) >= min(every, idleEnough):
			due[Full] = append(due[Full], node)
		}
	}
	for _, suite := range sortedKeys(due) {
		f.open(string(suite)+"-"+strconv.FormatInt(w.Now.UnixNano(), 36), suite, due[suite], w)
	}
}

// Admit takes in the report of a new node's gate, and returns it as its peers judge it.
func (f *Fleet) Admit(report Report, w World) Report {
	f.init()
	if !report.Time.After(f.History[report.Node].Any) {
		return report // it has been heard before, or overtaken
	}
	delete(f.History, report.Node)
	return f.conclude([]Report{report}, gate, w)[0]
}

// gate is the quick suite as a node runs it by itself, before it joins.
const gate Task = "gate"

// conclude compares the nodes with their peers, and finds which are to be drained.
func (f *Fleet) conclude(reports []Report, suite Task, w World) []Report {
	for _, report := range reports {
		if f.Peers[report.Size] == nil {
			f.Peers[report.Size] = Peers{}
		}
		f.Peers[report.Size].learn(report)
	}
	for i, report := range reports {
		results := slices.Clone(report.Results)
		for j, r := range results {
			results[j] = f.Peers[report.Size].judge(report.Node, r)
		}
		f.rule(report.Node, report.Size, results, report.Time, suite == gate, w)
		reports[i] = report.With(results)
		f.visit(reports[i], suite)
	}
	return reports
}

// visit gives a node whose checks were undecided one more try.
func (f *Fleet) visit(report Report, suite Task) {
	before, known := f.History[report.Node]
	visit := Visit{Any: report.Time, Full: before.Full}
	if !known || suite == Full && len(report.Results) > 1 {
		visit.Full = report.Time
	}
	if report.Verdict == Unknown && before.Again.IsZero() {
		visit.Again = report.Time.Add(idleEnough)
	}
	f.History[report.Node] = visit
}
