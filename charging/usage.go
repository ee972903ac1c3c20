// Package charging decides what an attempt costs and who pays for it.
// It does no I/O and reads no clock; package ledger stores its verdicts.
package charging

import (
	"time"

	"github.com/reprise/reprise/catalog"
)

// Outcome is the state of a job or of one attempt.
type Outcome string

// The outcomes. Running out of memory is Failed.
const (
	Pending   Outcome = "PENDING"
	Running   Outcome = "RUNNING"
	Completed Outcome = "COMPLETED"
	Failed    Outcome = "FAILED"
	Cancelled Outcome = "CANCELLED"
	Timeout   Outcome = "TIMEOUT"
	Evicted   Outcome = "EVICTED"
	NodeFail  Outcome = "NODE_FAIL"
	Moved     Outcome = "MOVED"
)

// Lost reports whether the attempt ended because its node went away.
func (o Outcome) Lost() bool { return o == Evicted || o == NodeFail }

// Ended reports whether the outcome is one that an attempt ends with.
func (o Outcome) Ended() bool {
	return o.Lost() || o == Completed || o == Failed || o == Cancelled || o == Timeout || o == Moved
}

// Rate is the price of an attempt's nodes of one size and tier, fixed when it started.
type Rate struct {
	Partition string        `json:"partition"`
	VM        string        `json:"vm"`
	Tier      catalog.Tier  `json:"tier"`
	Hourly    catalog.Money `json:"hourly"` // for one whole node
	// Paygo is what a node of that size cost on paygo, where the attempt ran on spot. Zero is unknown.
	Paygo catalog.Money `json:"paygo,omitempty"`
	// Provisional marks a price that the site has not vouched for.
	Provisional bool `json:"provisional,omitempty"`
	Nodes       int  `json:"nodes"`
	// CPUs out of OfCPUs is the job's share of those nodes. Zero OfCPUs means whole nodes.
	CPUs   int `json:"cpus,omitempty"`
	OfCPUs int `json:"of_cpus,omitempty"`
}

// RateAt gives the rate for whole nodes of a partition at a moment.
func RateAt(site *catalog.Site, p catalog.Partition, nodes int, at time.Time) Rate {
	price := site.Price(p, at)
	rate := Rate{
		Partition: p.Name, VM: p.Size.VM, Tier: p.Tier, Nodes: nodes,
		Hourly: price.Hourly, Provisional: price.BuiltIn || price.Indicative,
	}
	if p.Tier == catalog.Spot {
		p.Tier = catalog.Paygo
		rate.Paygo = site.Price(p, at).Hourly
	}
	return rate
}

// Usage is what is known of one attempt. A zero time is unknown.
type Usage struct {
	Outcome Outcome   `json:"outcome"`
	Started time.Time `json:"started,omitzero"`
	// Ended is the moment of the end or loss by the best evidence, not when it was noticed.
	Ended        time.Time `json:"ended,omitzero"`
	NeverStarted bool      `json:"never_started,omitempty"`
	Rates        []Rate    `json:"rates,omitempty"`
}
