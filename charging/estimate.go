package charging

import (
	"fmt"
	"time"

	"github.com/reprise/reprise/catalog"
)

// Plan is an attempt that has not run yet, on whole nodes.
type Plan struct {
	Partition catalog.Partition
	Nodes     int
	Start     time.Time
	Time      time.Duration
	// LostAfter is when a node is lost, if one is. A job that is done by then completes.
	LostAfter *time.Duration
}

// Estimate is what a plan would be charged.
type Estimate struct {
	Charge
	// ProjectCost is the part of the cost that falls on the project.
	ProjectCost catalog.Money `json:"project_cost"`
	Currency    string        `json:"currency"`
	Outcome     Outcome       `json:"outcome"`
	Reason      string        `json:"reason"`
	Partition   string        `json:"partition"`
	VM          string        `json:"vm"`
	Nodes       int           `json:"nodes"`
	catalog.Price
}

// Estimate applies the rules of a real charge to the plan. It fails if the partition cannot run it.
func (p Plan) Estimate(site *catalog.Site) (Estimate, error) {
	if err := p.Partition.Fits(catalog.Needs{Nodes: p.Nodes, TimeLimit: p.Time}); err != nil {
		return Estimate{}, fmt.Errorf("%w: ask for less, or choose another partition", err)
	}
	usage := Usage{
		Outcome: Completed, Started: p.Start, Ended: p.Start.Add(p.Time),
		Rates: []Rate{RateAt(site, p.Partition, p.Nodes, p.Start)},
	}
	if p.LostAfter != nil && *p.LostAfter < p.Time {
		usage.Outcome, usage.Ended = Evicted, p.Start.Add(*p.LostAfter)
		if p.Partition.Tier == catalog.Paygo {
			usage.Outcome = NodeFail
		}
	}
	charge := Assess(site.Charging, usage)
	if charge.Flag != "" {
		return Estimate{}, fmt.Errorf("no estimate, as %s: check the nodes and the time", charge.Flag)
	}
	estimate := Estimate{
		Charge: charge, Currency: site.Currency, Outcome: usage.Outcome, Reason: charge.Rule.Sentence(),
		Partition: p.Partition.Name, VM: p.Partition.Size.VM, Nodes: p.Nodes, Price: site.Price(p.Partition, p.Start),
	}
	if charge.Payer == Project {
		estimate.ProjectCost = charge.Cost
	}
	return estimate, nil
}
