package health_test

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/health"
)

// pool plays the connector and the agents, on a clock of its own.
type pool struct {
	health.World
	health.Fleet
	standard health.Standard
	names    []string
	// link and gflops hold the figures of the nodes that are not healthy.
	link, gflops map[string]float64
	dead         map[string]bool
	reports      map[string]health.Report
}

func newPool(t testing.TB, nodes int) *pool {
	p := &pool{link: map[string]float64{}, gflops: map[string]float64{}, dead: map[string]bool{}, reports: map[string]health.Report{}}
	p.World = health.World{Site: catalog.Default(), Now: time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC), Roster: health.Roster{}, Nodes: map[string]health.Node{}}
	p.standard = standard(t, p.Site, "hbv3")
	for i := range nodes {
		name := fmt.Sprintf("n%03d", i)
		p.names, p.Roster[name] = append(p.names, name), health.Seat{Size: "hbv3-120", State: health.Idle, Since: p.Now}
		p.link[name], p.gflops[name] = 197, 3500
	}
	return p
}

func (p *pool) answer(node string, order health.Order, orders map[string]health.Order) {
	answer := health.Answer{Round: order.Round, Listens: netip.AddrPortFrom(netip.IPv6Loopback(), uint16(slices.Index(p.names, node)))}
	r := health.Measured(health.HPL, p.gflops[node], "GFLOPS")
	switch order.Task {
	case health.Serve:
		r = health.Measured(health.LinkErrors, 0, "errors")
	case health.Measure:
		server := p.names[order.Server.Port()]
		if r = health.Measured(health.WriteBW, min(p.link[node], p.link[server]), "Gb/s"); p.dead[server] || orders[server].Task != health.Serve {
			r = health.Undecided(health.WriteBW, "no server")
		}
	}
	answer.Report = health.Report{Run: order.Run}.With([]health.Result{p.standard.Grade(r)})
	record := p.Nodes[node]
	record.Hear(answer)
	p.Nodes[node] = record
}

// settle runs until no survey is open, and returns the nodes that were checked.
func (p *pool) settle() (checked []string) {
	for first := true; first || len(p.Surveys) > 0; first = false {
		reports, orders := p.Step(p.World)
		for _, report := range reports {
			p.reports[report.Node], checked = report, append(checked, report.Node)
		}
		for node, order := range orders {
			if !p.dead[node] || order.Round == 1 {
				p.answer(node, order, orders)
			}
		}
		holds := p.Holds()
		for node, seat := range p.Roster {
			if seat.State != health.Busy {
				seat.HeldFor = holds[node]
			}
			p.Roster[node] = seat
		}
		p.Now = p.Now.Add(5 * time.Second)
	}
	return checked
}

func (p *pool) check() (drained []string) {
	p.Request(fmt.Sprint(p.Now), health.Full, p.names, p.World)
	p.settle()
	return slices.Sorted(maps.Keys(p.Faults))
}

func TestOnlySlowNodesAreDrained(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		p := newPool(t, rapid.IntRange(1, 60).Draw(rt, "nodes"))
		p.Site.Health.MaxDrains, p.Site.Health.MaxDrainPercent, p.Site.Health.PairLimit = 100, 100, catalog.Duration(time.Minute)
		var slow []string
		bad := rapid.SliceOfNDistinct(rapid.SampledFrom(p.names), 0, len(p.names), rapid.ID).Draw(rt, "bad")
		for _, node := range bad {
			if p.dead[node] = rapid.Bool().Draw(rt, "dead"); !p.dead[node] {
				p.link[node], slow = 100, append(slow, node)
			}
		}
		slices.Sort(slow)
		drained := p.check()
		for _, node := range drained {
			if !slices.Contains(slow, node) {
				rt.Fatalf("%s is drained: %+v", node, p.reports[node])
			}
		}
		for _, node := range bad {
			if p.reports[node].Verdict.Passed() {
				rt.Fatalf("%s passed", node)
			}
		}
		few := len(bad) <= len(p.names)/5 || len(slow) == 1 && len(bad) == 1 && len(p.names) >= 3
		if p.Runs[0].Rounds > health.MostRounds || few && !slices.Equal(drained, slow) {
			rt.Fatalf("%v of %v are drained after %d rounds", drained, slow, p.Runs[0].Rounds)
		}
	})
}

func TestABadPairAloneBlamesNobody(t *testing.T) {
	p := newPool(t, 2)
	p.link["n000"] = 100
	if drained := p.check(); len(drained) > 0 || p.reports["n000"].Verdict != health.Unknown || p.reports["n001"].Verdict != health.Unknown {
		t.Errorf("%v: %+v", drained, p.reports)
	}
}

func TestAnEstimateDrainsOnlyANodeThatTrailsItsPeers(t *testing.T) {
	p := newPool(t, 10)
	for _, node := range p.names {
		p.gflops[node] = 2000
	}
	p.gflops["n004"] = 1500
	if drained := p.check(); !slices.Equal(drained, []string{"n004"}) || p.reports["n000"].Verdict != health.Fail {
		t.Errorf("drained %v", drained)
	}
}

func TestWithNoFloorPeersJudge(t *testing.T) {
	p := newPool(t, 10)
	p.standard = health.Standard{}
	p.gflops["n001"], p.gflops["n002"] = 3000, 2000
	if drained := p.check(); !slices.Equal(drained, []string{"n002"}) || p.reports["n001"].Verdict != health.Warn {
		t.Errorf("drained %v; n001: %+v", drained, p.reports["n001"])
	}
}

func TestABadFloorDrainsNoMoreThanTheCap(t *testing.T) {
	for nodes, want := range map[int]int{3: 1, 20: 4, 200: 10} {
		p := newPool(t, nodes)
		p.Site.Health.Floors = map[string]map[string]float64{"hbv3": {"hpl": 35000}}
		p.standard = standard(t, p.Site, "hbv3-120")
		if drained := p.check(); len(drained) != want || !strings.Contains(p.reports[p.names[nodes-1]].Reason, "cap") {
			t.Errorf("%d of %d are drained, want %d", len(drained), nodes, want)
		}
		// Replacing them makes no room for more.
		for node, fault := range p.Faults {
			p.Close(node, fault.At, p.Now)
		}
		if drained := p.check(); len(drained) > 0 {
			t.Errorf("then %v", drained)
		}
	}
}

func TestWhenNodesAreCheckedUnasked(t *testing.T) {
	p := newPool(t, 5)
	expect := func(when string, after time.Duration, want ...string) {
		t.Helper()
		p.Now = p.Now.Add(after)
		if checked := p.settle(); !slices.Equal(checked, want) {
			t.Errorf("%s: %v are checked, want %v", when, checked, want)
		}
	}
	p.Roster["n004"] = health.Seat{Size: "hbv3-120", State: health.Busy}
	p.Admit(health.Report{Node: "n003", Time: p.Now}.With([]health.Result{health.Measured(health.CPUs, 120, "")}), p.World)
	expect("new, idle and not gated", 0, "n000", "n001", "n002")
	p.Suspect([]string{"n000"}, p.Now)
	expect("suspected just after a check", time.Minute)
	p.Suspect([]string{"n000"}, p.Now.Add(2*time.Hour))
	expect("suspected later", 2*time.Hour, "n000")
	p.Roster["n001"] = health.Seat{Size: "hbv3-120", State: health.Idle, Booted: p.Now}
	expect("a new VM", time.Minute, "n001")
	expect("a day on", 24*time.Hour, "n000", "n001", "n002", "n003")
	expect("an hour more", time.Hour)
}

func TestWhichFailuresAreSuspicious(t *testing.T) {
	var node health.Node
	at := func(minutes int64) time.Time { return time.Unix(60*minutes, 0) }
	got := []bool{
		node.NoteFailure(at(0), false), node.NoteFailure(at(70), false), node.NoteFailure(at(70), false),
		node.NoteFailure(at(80), false), node.NoteFailure(at(90), false), node.NoteFailure(at(900), true),
	}
	if !slices.Equal(got, []bool{false, false, false, false, true, true}) {
		t.Error(got)
	}
}
