package requeue

import (
	"slices"
	"time"

	"github.com/reprise/reprise/catalog"
)

// Pools holds the pools by the name of their partition.
type Pools map[string]Pool

// Learn changes one pool.
func (p *Pools) Learn(partition string, lesson func(*Pool)) {
	if *p == nil {
		*p = Pools{}
	}
	pool := (*p)[partition]
	lesson(&pool)
	(*p)[partition] = pool
}

// Pool is what all jobs have learnt about one partition.
type Pool struct {
	// BootFailed is when a node last failed to boot there.
	BootFailed time.Time `json:"boot_failed,omitzero"`
	// Evictions is a sample of the latest, in time order.
	Evictions []Eviction `json:"evictions,omitempty"`
}

// Eviction is how long one evicted attempt had run.
type Eviction struct {
	At  time.Time     `json:"at"`
	Ran time.Duration `json:"ran"`
}

const (
	maxEvictions = 32
	// One sample stands for a whole wave, so that a storm does not queue on this record.
	evictionWave = 10 * time.Second
)

// FailBoot notes a failed boot.
func (p *Pool) FailBoot(at time.Time) { p.BootFailed = later(p.BootFailed, at) }

// Evict notes an eviction.
func (p *Pool) Evict(e Eviction) {
	if slices.ContainsFunc(p.Evictions, func(known Eviction) bool { return known.At.Sub(e.At).Abs() < evictionWave }) {
		return
	}
	p.Evictions = append(p.Evictions, e)
	slices.SortFunc(p.Evictions, func(a, b Eviction) int { return a.At.Compare(b.At) })
	p.Evictions = p.Evictions[max(0, len(p.Evictions)-maxEvictions):]
}

// Cooling reports whether jobs should look elsewhere for now.
func (p Pool) Cooling(policy catalog.Policy, now time.Time) bool {
	return now.Before(p.BootFailed.Add(time.Duration(policy.Cooldown)))
}

// MeanLife is how long the evicted attempts ran on average, or zero if too few were seen.
func (p Pool) MeanLife() time.Duration {
	const fewest = 3
	if len(p.Evictions) < fewest {
		return 0
	}
	var total time.Duration
	for _, e := range p.Evictions {
		total += e.Ran
	}
	return total / time.Duration(len(p.Evictions))
}
