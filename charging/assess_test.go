package charging

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reprise/reprise/catalog"
)

var (
	start = time.Date(2027, 3, 28, 0, 30, 0, 0, time.UTC)
	rules = catalog.Default().Charging
	// oneNode costs a thousandth a second.
	oneNode = []Rate{{Hourly: 3_600_000, Nodes: 1}}
)

func TestWhoPays(t *testing.T) {
	const justUnder = time.Hour - 500*time.Millisecond
	for _, c := range []struct {
		outcome Outcome
		ran     time.Duration
		want    Charge
	}{
		{Completed, 20 * time.Minute, Charge{Project, 1_200_000, RuleFinished, 1200, ""}},
		{Failed, 5 * time.Minute, Charge{Project, 300_000, RuleFinished, 300, ""}},
		{Cancelled, time.Minute, Charge{Project, 60_000, RuleStopped, 60, ""}},
		{Timeout, time.Minute, Charge{Project, 60_000, RuleStopped, 60, ""}},
		{Moved, time.Minute, Charge{Project, 60_000, RuleStopped, 60, ""}},
		{Evicted, 0, Charge{Institution, 0, RuleLostEarly, 0, ""}},
		{Evicted, time.Millisecond, Charge{Institution, 1000, RuleLostEarly, 1, ""}},
		{Evicted, time.Hour - time.Second, Charge{Institution, 3_599_000, RuleLostEarly, 3599, ""}},
		{Evicted, justUnder, Charge{Institution, 3_600_000, RuleLostEarly, 3600, ""}},
		{Evicted, time.Hour, Charge{Project, 3_600_000, RuleLostLate, 3600, ""}},
		{NodeFail, justUnder, Charge{Institution, 3_600_000, RuleLostEarly, 3600, ""}},
		{NodeFail, 2 * time.Hour, Charge{Project, 7_200_000, RuleLostLate, 7200, ""}},
	} {
		// The clocks go forward during the attempt.
		ended := start.Add(c.ran).In(time.FixedZone("summer", 3600))
		got := Assess(rules, Usage{Outcome: c.outcome, Started: start, Ended: ended, Rates: oneNode})
		if got != c.want || sentences[got.Rule] == "" {
			t.Errorf("%s after %s: got %+v, want %+v", c.outcome, c.ran, got, c.want)
		}
	}
}

func TestAJobThatNeverStartedCostsNothing(t *testing.T) {
	for outcome, payer := range map[Outcome]Payer{NodeFail: Institution, Evicted: Institution, Cancelled: Project} {
		got := Assess(rules, Usage{Outcome: outcome, NeverStarted: true, Started: start, Ended: start.Add(2 * time.Hour), Rates: oneNode})
		if got != (Charge{Payer: payer, Rule: RuleNeverStarted}) {
			t.Errorf("%s: got %+v", outcome, got)
		}
	}
}

func TestWhatIsUnknownIsFlaggedNotGuessed(t *testing.T) {
	for want, spoil := range map[string]func(*Usage){
		"the attempt has not ended":             func(u *Usage) { u.Outcome = Running },
		"the start time is unknown":             func(u *Usage) { u.Started = time.Unix(0, 0) },
		"the end time is unknown":               func(u *Usage) { u.Ended = time.Time{} },
		"the end time is before the start time": func(u *Usage) { u.Ended = start.Add(-time.Second) },
		"the price of its nodes is unknown":     func(u *Usage) { u.Rates = nil },
		"the cost is too large to be real":      func(u *Usage) { u.Rates = []Rate{{Hourly: math.MaxInt64, Nodes: math.MaxInt}} },
		"its price, node count or share of the nodes makes no sense": func(u *Usage) {
			u.Rates = []Rate{oneNode[0], {Hourly: 1, Nodes: 1, OfCPUs: 4}}
		},
	} {
		u := Usage{Outcome: Evicted, Started: start, Ended: start.Add(2 * time.Hour), Rates: oneNode}
		spoil(&u)
		if got := Assess(rules, u); got.Flag != want || got.Cost != 0 {
			t.Errorf("got %+v, want no cost and %q", got, want)
		}
	}
}

func TestCost(t *testing.T) {
	third := Rate{Hourly: catalog.Unit, Nodes: 1, CPUs: 1, OfCPUs: 3}
	for name, c := range map[string]struct {
		rates []Rate
		d     time.Duration
		want  catalog.Money
	}{
		"mixed sizes":    {[]Rate{{Hourly: 396_000, Nodes: 3}, {Hourly: 348_000, Nodes: 1}}, 90 * time.Minute, 2_304_000},
		"shared nodes":   {[]Rate{{Hourly: 396_000, Nodes: 2, CPUs: 60, OfCPUs: 240}}, time.Hour, 198_000},
		"oversubscribed": {[]Rate{{Hourly: 396_000, Nodes: 1, CPUs: 240, OfCPUs: 120}}, time.Hour, 396_000},
		"one rounding":   {[]Rate{third, third, third}, time.Hour, catalog.Unit},
		"half goes up":   {[]Rate{{Hourly: 1800, Nodes: 1}}, time.Second, 1},
		"less goes down": {[]Rate{{Hourly: 1799, Nodes: 1}}, time.Second, 0},
		"past 64 bits":   {[]Rate{{Hourly: 20 * catalog.Unit, Nodes: 100_000}}, 8760 * time.Hour, 17_520_000_000 * catalog.Unit},
		"negative time":  {oneNode, -time.Hour, 0},
	} {
		if got := Cost(c.rates, c.d); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestTheShortestAttemptOnOneCPUCostsSomething(t *testing.T) {
	site := catalog.Default()
	for _, p := range site.Partitions() {
		rate := RateAt(site, p, 1, start)
		rate.CPUs, rate.OfCPUs = 1, p.Size.VCPUs
		if cost := Cost([]Rate{rate}, time.Millisecond); cost <= 0 || !rate.Provisional {
			t.Errorf("%+v costs %s", rate, cost)
		}
	}
}

func TestCostGrowsWithTimeAndIgnoresHowNodesAreGrouped(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole := Rate{
			Hourly: catalog.Money(rapid.Int64Min(0).Draw(t, "hourly")), Nodes: rapid.IntMin(2).Draw(t, "nodes"),
			CPUs: rapid.IntRange(1, 400).Draw(t, "cpus"), OfCPUs: rapid.IntRange(0, 400).Draw(t, "of"),
		}
		some, rest := whole, whole
		some.Nodes = rapid.IntRange(1, whole.Nodes-1).Draw(t, "some")
		rest.Nodes -= some.Nodes
		long := rapid.Int64Min(0).Draw(t, "long")
		short := rapid.Int64Range(0, long).Draw(t, "short")

		cost := Cost([]Rate{whole}, time.Duration(long))
		if split := Cost([]Rate{some, rest}, time.Duration(long)); split != cost {
			t.Fatalf("%s whole, %s split", cost, split)
		}
		if less := Cost([]Rate{whole}, time.Duration(short)); less < 0 || less > cost || cost > MaxCost {
			t.Fatalf("%s for less time, %s for more", less, cost)
		}
	})
}
