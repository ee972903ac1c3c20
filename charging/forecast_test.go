package charging

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/reprise/reprise/catalog"
)

// The forecast's formulas are checked against jobs that are really evicted at random, and charged by the rules.
func TestAForecastIsTheMeanOfManyJobs(t *testing.T) {
	const jobs = 5000
	site, random := catalog.Default(), rand.New(rand.NewPCG(1, 2))
	partition, _ := site.Partition("spot-hc-44")
	plan := Plan{Partition: partition, Nodes: 2, Start: time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC), Time: 5 * time.Hour}
	for _, every := range []time.Duration{plan.Time, 40 * time.Minute} {
		var total, project catalog.Money
		for range jobs {
			for left, restart := plan.Time, time.Duration(0); left > 0; restart = time.Duration(site.Policy.Changeover) {
				attempt := plan
				attempt.Time, attempt.LostAfter = restart+left, new(time.Duration(random.ExpFloat64()*float64(4*time.Hour)))
				e, err := attempt.Estimate(site)
				if total, project = total+e.Cost, project+e.ProjectCost; err != nil {
					t.Fatal(err)
				}
				if left -= max(0, *attempt.LostAfter-restart).Truncate(every); e.Outcome == Completed {
					left = 0
				}
			}
		}
		f := plan.Forecast(site, Risk{NodeLife: catalog.Duration(8 * time.Hour), SaveEvery: catalog.Duration(every)})
		if billed := Cost([]Rate{RateAt(site, partition, plan.Nodes, plan.Start)}, time.Duration(f.Elapsed)); f.Expected != billed {
			t.Errorf("%s costs %s, not %s", f.Elapsed, billed, f.Expected)
		}
		for _, pair := range [][2]catalog.Money{{f.Expected, total / jobs}, {f.ProjectCost, project / jobs}} {
			if math.Abs(float64(pair[0])/float64(pair[1])-1) > 0.02 {
				t.Errorf("saving every %s: forecast %s, mean %s", every, pair[0], pair[1])
			}
		}
	}
}
