package simulate_test

import (
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/requeue"
	"github.com/reprise/reprise/simulate"
)

func setup(policy string, ideal bool, traces ...simulate.Trace) simulate.Setup {
	site := catalog.Default()
	pool := func(name string, hourly catalog.Money) simulate.Pool {
		p, _ := site.Partition(name)
		return simulate.Pool{Partition: p, Hourly: hourly}
	}
	s := simulate.Setup{
		Site: site, Paygo: pool("paygo-hbv3-120", 3_000_000), Nodes: 1, Policy: policy, Starts: 1, Ideal: ideal,
		Spot: []simulate.Pool{pool("spot-hbv3-120", 1_000_000), pool("spot-hbv2-120", 1_200_000)}[:len(traces)],
		Work: 48 * time.Hour, FinishBy: 60 * time.Hour, Changeover: 12 * time.Minute, Boot: 3 * time.Minute, SaveEvery: 15 * time.Minute,
	}
	for i, trace := range traces {
		s.Spot[i].Trace = trace
	}
	return s
}

func load(t *testing.T, source string) simulate.Trace {
	trace, err := simulate.LoadTrace(source)
	if err != nil {
		t.Fatal(err)
	}
	return trace
}

func play(t testing.TB, s simulate.Setup) simulate.Result {
	result, err := s.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// spells makes a trace that is up, down, up and so on for these numbers of steps.
func spells(step time.Duration, lengths ...int) (trace simulate.Trace) {
	trace.Metadata.GapSeconds = step.Seconds()
	for i, n := range lengths {
		trace.Data = append(trace.Data, slices.Repeat([]float64{float64(1 - i%2)}, n)...)
	}
	return trace
}

func TestCostsWorkedOutByHand(t *testing.T) {
	always, never, gap := spells(time.Hour, 1), spells(time.Hour, 0, 1), spells(time.Hour, 10, 20, 100)
	for _, c := range []struct {
		policy string
		trace  simulate.Trace
		cost   string
		onTime float64
	}{
		{"reprise", always, "48.20", 1},
		{"reprise", never, "144.60", 1},
		{"stock", never, "0.00", 0},
		{"stock", gap, "48.40", 0},
		// 10 h of spot, then the other 38.2 h of work and a changeover on paygo.
		{"greedy", gap, "125.20", 1},
		// 40 h of spot, of which 39.6 are work, and 8.6 h of paygo.
		{"optimal", gap, "65.80", 1},
	} {
		if got := play(t, setup(c.policy, true, c.trace)); got.Cost.String() != c.cost || got.OnTime != c.onTime || got.PaygoCost.String() != "144.60" {
			t.Errorf("got %+v, want %s and %v", got, c.cost, c.onTime)
		}
	}
}

func TestRepriseIsOnTimeAndNeverBeatsTheOptimum(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		trace := rapid.Custom(func(rt *rapid.T) simulate.Trace {
			return spells(200*time.Second, append(rapid.SliceOfN(rapid.IntRange(0, 40), 0, 30).Draw(rt, "spells"), 1)...)
		})
		s := setup("reprise", rapid.Bool().Draw(rt, "ideal"), rapid.SliceOfN(trace, 1, 2).Draw(rt, "traces")...)
		s.Work = time.Duration(rapid.IntRange(1, 200).Draw(rt, "work")) * 3 * time.Minute
		s.FinishBy = s.Work + time.Duration(rapid.IntRange(15, 400).Draw(rt, "slack"))*time.Minute
		ours := play(t, s)
		s.Policy = "optimal"
		if best := play(t, s); ours.OnTime != 1 || best.OnTime != 1 || ours.Cost < best.Cost {
			rt.Fatalf("%+v against %+v", ours, best)
		}
	})
}

func TestRepriseIsCheapestOnSyntheticTraces(t *testing.T) {
	for _, ideal := range []bool{true, false} {
		var ours catalog.Money
		for _, policy := range []string{"reprise", "uniform-progress", "greedy"} {
			s := setup(policy, ideal, simulate.Synthetic(1))
			s.Starts = 100
			result := play(t, s)
			if policy == "reprise" {
				ours = result.Cost
			}
			if result.OnTime != 1 || result.Cost < ours {
				t.Errorf("%+v, against %s", result, ours)
			}
		}
	}
}

func TestEveryPolicyCanBeDrawn(t *testing.T) {
	for _, policy := range simulate.Policies {
		svg, err := setup(policy, false, spells(time.Hour, 10, 20, 100)).Timeline()
		for decoder := xml.NewDecoder(strings.NewReader(svg)); err == nil; {
			_, err = decoder.Token()
		}
		if !errors.Is(err, io.EOF) || !strings.Contains(svg, "#1d6fb8") || strings.Contains(svg, "#c2570c") == (policy == "stock") {
			t.Errorf("%s: %v\n%s", policy, err, svg)
		}
	}
}

func TestASitesHistoryIsATrace(t *testing.T) {
	now := time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	ago := func(minutes time.Duration) time.Time { return now.Add(-minutes * time.Minute) }
	trace := simulate.Recorded(requeue.History{{From: ago(5), Until: ago(3)}, {From: ago(1)}}, now)
	if got := trace.Data[24*60-1:]; !slices.Equal(got, []float64{1000, 0, 0, 1000, 1000, 0, 0}) {
		t.Error(got)
	}
}

func FuzzReadTrace(f *testing.F) {
	f.Add("\ufeff" + `{"metadata": {"gap_seconds": 195}, "data": [0, 1, 4]}`)
	f.Fuzz(func(t *testing.T, text string) {
		if trace, err := simulate.ReadTrace(strings.NewReader(text)); err == nil && play(t, setup("greedy", true, trace)).OnTime != 1 {
			t.Error("late")
		}
	})
}

func BenchmarkAYearOfAThousandJobs(b *testing.B) {
	s := setup("reprise", false, simulate.Synthetic(1), simulate.Synthetic(2))
	s.Starts = 1000
	for b.Loop() {
		play(b, s)
	}
}
