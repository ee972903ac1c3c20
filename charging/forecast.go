package charging

import (
	"math"
	"time"

	"github.com/reprise/reprise/catalog"
)

// Risk is what a forecast assumes of evictions.
type Risk struct {
	// NodeLife is the mean time for which one spot node lasts.
	NodeLife catalog.Duration `json:"node_life"`
	// SaveEvery is the time between checkpoints, or zero for a job that keeps none.
	SaveEvery catalog.Duration `json:"checkpoint_every"`
}

// Forecast is the mean outcome of running a job to its end in one partition.
type Forecast struct {
	Partition string `json:"partition"`
	// Role is spot, fallback or paygo.
	Role string `json:"role"`
	// Base is the cost with no eviction. Expected adds restarts and the work that is done again, and ProjectCost is the project's part of that.
	Base        catalog.Money    `json:"base_cost"`
	Expected    catalog.Money    `json:"expected_cost"`
	ProjectCost catalog.Money    `json:"project_cost"`
	Evictions   float64          `json:"evictions"`
	Elapsed     catalog.Duration `json:"elapsed"`
	// Hopeless means that the job would hardly ever get through. It then has only a base cost.
	Hopeless    bool `json:"hopeless,omitempty"`
	Provisional bool `json:"provisional,omitempty"`
}

// hopeless is how many times over a job's work may be done before a forecast is given up.
const hopeless = 100

// Compare forecasts the plan on spot, on each fallback size that it fits, and on paygo.
func (p Plan) Compare(site *catalog.Site, risk Risk) (forecasts []Forecast) {
	add := func(role string, size catalog.Size, tier catalog.Tier) {
		other, offered := p, size.Name == p.Partition.Size.Name && tier == p.Partition.Tier
		if !offered {
			other.Partition, offered = site.PartitionOf(size, tier)
		}
		if offered && other.Partition.Fits(catalog.Needs{Nodes: p.Nodes, TimeLimit: p.Time}) == nil {
			forecast := other.Forecast(site, risk)
			forecast.Role = role
			forecasts = append(forecasts, forecast)
		}
	}
	add("spot", p.Partition.Size, catalog.Spot)
	for _, name := range p.Partition.Size.Fallback {
		if sizes, err := site.Sizes(name); err == nil {
			add("fallback", sizes[0], catalog.Spot)
		}
	}
	add("paygo", p.Partition.Size, catalog.Paygo)
	return forecasts
}

// Forecast takes evictions to come at random, at a steady rate for each node. Any of them ends the attempt.
func (p Plan) Forecast(site *catalog.Site, risk Risk) Forecast {
	rates := []Rate{RateAt(site, p.Partition, p.Nodes, p.Start)}
	f := Forecast{Partition: p.Partition.Name, Role: string(p.Partition.Tier), Base: Cost(rates, p.Time), Provisional: rates[0].Provisional}
	if p.Partition.Tier == catalog.Paygo || risk.NodeLife <= 0 {
		f.Expected, f.ProjectCost, f.Elapsed = f.Base, f.Base, catalog.Duration(p.Time)
		return f
	}
	life, stretch := float64(risk.NodeLife)/float64(p.Nodes), p.Time
	if risk.SaveEvery > 0 {
		stretch = min(stretch, time.Duration(risk.SaveEvery))
	}
	// Getting through a stretch of work unbroken takes e^(stretch/life) tries.
	evictions := float64(p.Time/stretch)*math.Expm1(float64(stretch)/life) + math.Expm1(float64(p.Time%stretch)/life)
	// A restart is on billed nodes, and has to get through unbroken too.
	evictions *= math.Exp(float64(site.Policy.Changeover) / life)
	ran := evictions * life
	if f.Hopeless = ran > hopeless*float64(p.Time) || ran > math.MaxInt64/2; f.Hopeless {
		return f
	}
	// Each attempt adds the mean time of one that is lost within the free period.
	free := float64(min(time.Duration(site.Charging.FreeUnder), p.Time)) / life
	subsidised := min(ran, (evictions+1)*life*(-math.Expm1(-free)-free*math.Exp(-free)))
	seconds := func(d float64) time.Duration { return time.Duration(d).Round(time.Second) }
	f.Expected, f.Evictions, f.Elapsed = Cost(rates, seconds(ran)), math.Round(evictions*100)/100, catalog.Duration(seconds(ran))
	subsidy := Cost(rates, seconds(subsidised))
	if limit := site.Charging.JobSubsidyCap; limit > 0 {
		subsidy = min(subsidy, limit)
	}
	f.ProjectCost = f.Expected - subsidy
	return f
}

// Proposal is the cost of a piece of research: many jobs, and the storage that they need.
type Proposal struct {
	Jobs int `json:"jobs"`
	// Compute is the project's expected part, and OnPaygo the same work with no spot nodes.
	Compute catalog.Money `json:"compute"`
	OnPaygo catalog.Money `json:"on_paygo"`
	Storage catalog.Money `json:"storage"`
	Total   catalog.Money `json:"total"`
}

// Add counts in that many jobs of a plan. It reports false if they are hopeless, or too dear to be real.
func (p *Proposal) Add(site *catalog.Site, plan Plan, risk Risk, jobs int) bool {
	each, paygo := plan.Forecast(site, risk), plan
	paygo.Partition.Tier = catalog.Paygo
	onPaygo := paygo.Forecast(site, risk).Base
	if each.Hopeless || max(each.ProjectCost, onPaygo) > (MaxCost-max(p.Total, p.OnPaygo))/catalog.Money(jobs) {
		return false
	}
	p.Jobs, p.Compute, p.OnPaygo = p.Jobs+jobs, p.Compute+each.ProjectCost*catalog.Money(jobs), p.OnPaygo+onPaygo*catalog.Money(jobs)
	p.Total = p.Compute + p.Storage
	return true
}

// Store counts in storage at a price for a GiB and a month. It reports false if that is too dear to be real.
func (p *Proposal) Store(gib, months int, price catalog.Money) bool {
	if float64(gib)*float64(months)*float64(price) > float64(MaxCost-p.Total) {
		return false
	}
	p.Storage += catalog.Money(gib) * catalog.Money(months) * price
	p.Total = p.Compute + p.Storage
	return true
}
