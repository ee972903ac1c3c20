package health

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/reprise/reprise/catalog"
)

// MostRounds bounds a survey of any size: one round in which each node checks itself, and four in pairs.
const MostRounds = 5

// holdLimit is how long the connector has to drain a survey's nodes.
const holdLimit = time.Minute

// World is all that a decision may depend on.
type World struct {
	Site   *catalog.Site
	Now    time.Time
	Roster Roster
	// Nodes holds the records of those under survey.
	Nodes map[string]Node
}

// Survey checks nodes of one size, in rounds. In round 0 it waits for them to be drained.
type Survey struct {
	Run   string   `json:"run"`
	Size  string   `json:"size"`
	Suite Task     `json:"suite"`
	Nodes []string `json:"nodes"`
	// Left says why nodes have dropped out.
	Left     map[string]string `json:"left,omitempty"`
	Round    int               `json:"round"`
	Deadline time.Time         `json:"deadline,omitzero"`
	Pairs    []Pair            `json:"pairs,omitempty"`
}

// Pair is two nodes that test the link between them in one round.
type Pair struct {
	Round  int    `json:"round"`
	Server string `json:"server"`
	Client string `json:"client"`
}

func (s *Survey) members() []string {
	return slices.DeleteFunc(slices.Clone(s.Nodes), func(node string) bool { return s.Left[node] != "" })
}

func (s *Survey) drop(node, why string) {
	if s.Left == nil {
		s.Left = map[string]string{}
	}
	s.Left[node] = why
}

// advance begins the next round if this one is over, and reports whether the survey is.
func (s *Survey) advance(w World) (over bool) {
	if s.Deadline.IsZero() {
		s.Deadline = w.Now.Add(holdLimit)
	}
	for _, node := range s.members() {
		if why := w.Roster.excuse(node); why != "" {
			s.drop(node, why)
		} else if s.Round > 0 && w.Roster[node].HeldFor != s.Run {
			s.drop(node, "it was put back in service during its checks")
		}
	}
	awaited := s.awaited(w)
	if len(awaited) > 0 && w.Now.Before(s.Deadline) {
		return false
	}
	for node, order := range awaited {
		if s.Round == 0 {
			s.drop(node, "it was not drained in time: see `reprise doctor`")
		} else if order.Task != Serve {
			s.drop(node, "its agent did not answer in time")
		}
	}
	limit := w.Site.Health.QuickLimit
	switch {
	case len(s.members()) == 0, s.Round == MostRounds, s.Round > 0 && s.Suite != Full:
		return true
	case s.Round > 0:
		pairs := s.links(w).next(s.pairable(w), s.Round+1)
		if len(pairs) == 0 {
			return true
		}
		s.Pairs, limit = append(s.Pairs, pairs...), w.Site.Health.PairLimit
	case s.Suite == Full:
		limit = w.Site.Health.FullLimit
	}
	s.Round, s.Deadline = s.Round+1, w.Now.Add(time.Duration(limit)+grace)
	return false
}

// grace is the time that an answer has to arrive in, after the agent's own limit.
const grace = 10 * time.Second

// awaited returns the nodes that this round still waits for, with their orders.
func (s *Survey) awaited(w World) map[string]Order {
	orders := map[string]Order{}
	order := func(task Task) Order {
		return Order{Run: s.Run, Round: s.Round, Task: task, Within: s.Deadline.Sub(w.Now) - grace}
	}
	for _, node := range s.members() {
		_, answered := w.Nodes[node].answer(s.Run, 1)
		if s.Round == 0 && w.Roster[node].HeldFor != s.Run || s.Round == 1 && !answered {
			orders[node] = order(s.Suite)
		}
	}
	for _, p := range s.Pairs {
		if p.Round != s.Round || s.Left[p.Server] != "" || s.Left[p.Client] != "" {
			continue
		}
		measured, done := w.Nodes[p.Client].answer(s.Run, s.Round)
		if !done {
			measure := order(Measure)
			own, _ := w.Nodes[p.Server].answer(s.Run, 1)
			measure.Server = own.Listens
			orders[p.Client] = measure
		}
		// A server whose client gave up would wait for ever.
		if _, served := w.Nodes[p.Server].answer(s.Run, s.Round); !served && (!done || measured.Verdict.Passed()) {
			orders[p.Server] = order(Serve)
		}
	}
	return orders
}

func (s *Survey) pairable(w World) []string {
	return slices.DeleteFunc(s.members(), func(node string) bool {
		own, _ := w.Nodes[node].answer(s.Run, 1)
		return !own.Listens.IsValid()
	})
}

func (s *Survey) links(w World) links {
	l := links{}
	for _, p := range s.Pairs {
		answer, _ := w.Nodes[p.Client].answer(s.Run, p.Round)
		results := slices.DeleteFunc(slices.Clone(answer.Results), func(r Result) bool { return r.Metric == LinkErrors })
		if len(results) == 0 {
			results = []Result{Undecided(Perftest, "the pair did not finish its tests")}
		}
		l.add(p, results)
	}
	return l
}

// reports returns what the survey found of each node.
func (s *Survey) reports(w World) []Report {
	links := s.links(w)
	sound := links.sound()
	var reports []Report
	for _, node := range s.Nodes {
		own, _ := w.Nodes[node].answer(s.Run, 1)
		results := slices.Clone(own.Results)
		if s.Suite == Full && own.Listens.IsValid() {
			results = append(results, links.resultsOf(node, sound)...)
		}
		// A port's error counters are the node's own, whoever its partner was.
		var counters []Result
		for round := 2; round <= s.Round; round++ {
			answer, _ := w.Nodes[node].answer(s.Run, round)
			counters = append(counters, slices.DeleteFunc(slices.Clone(answer.Results), func(r Result) bool { return r.Metric != LinkErrors })...)
		}
		if len(counters) > 0 {
			results = append(results, Worst(counters))
		}
		if why := s.Left[node]; why != "" {
			results = slices.Insert(results, 0, Undecided(Agent, "%s", why))
		}
		reports = append(reports, Report{Run: s.Run, Node: node, Size: s.Size, Time: w.Now, Skipped: own.Skipped}.With(results))
	}
	return reports
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }
