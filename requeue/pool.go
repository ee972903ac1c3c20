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
// Lessons replace its slices rather than change them, so a copy is safe to compare with.
type Pool struct {
	// Shortage is the latest, which may be over.
	Shortage Shortage `json:"shortage,omitzero"`
	// Supplied is when a job last got its nodes there.
	Supplied time.Time `json:"supplied,omitzero"`
	Probe    Probe     `json:"probe,omitzero"`
	// Evictions and Waits are samples of the latest, in time order.
	Evictions []Eviction      `json:"evictions,omitempty"`
	Waits     []time.Duration `json:"waits,omitempty"`
	Load      Load            `json:"load,omitzero"`
	Live      LiveLimits      `json:"live,omitzero"`
}

// Failure is why a node did not boot.
type Failure string

// The failures. A scheduler does not know which it was, so its word is Unexplained.
const (
	Unexplained   Failure = ""
	NoCapacity    Failure = "capacity"
	NotOffered    Failure = "not-offered"
	OverQuota     Failure = "quota"
	OverSpotQuota Failure = "spot-quota" // which all spot sizes share
	Misconfigured Failure = "configuration"
)

// Shortage is a time in which a pool's nodes failed to boot and none came.
type Shortage struct {
	// From and Last are its first and latest failures. Until is zero while it lasts.
	From  time.Time `json:"from"`
	Last  time.Time `json:"last"`
	Until time.Time `json:"until,omitzero"`
	Kind  Failure   `json:"kind,omitempty"`
}

// Lasts reports whether no node has come since the shortage began.
func (s Shortage) Lasts() bool { return !s.From.IsZero() && s.Until.IsZero() }

// Probe is the one job that may try a pool whose shortage lasts.
type Probe struct {
	Job Key       `json:"job"`
	At  time.Time `json:"at"`
}

// Eviction is how long one evicted attempt had run.
type Eviction struct {
	At  time.Time     `json:"at"`
	Ran time.Duration `json:"ran"`
}

const (
	maxSamples   = 32
	fewestToTell = 3
	// One sample stands for a whole wave, so that a storm does not queue on this record.
	evictionWave = 10 * time.Second
	bootWave     = time.Second
)

// FailBoot notes a failed boot. One that a node has come after is old news.
func (p *Pool) FailBoot(at time.Time, kind Failure) {
	s := &p.Shortage
	if !s.Lasts() {
		if !at.Before(p.Supplied) && at.After(s.Last) {
			*s = Shortage{From: at, Last: at, Kind: kind}
		}
		return
	}
	if at.Sub(s.Last) >= bootWave {
		s.Last = at
	}
	if kind != Unexplained {
		s.Kind = kind
	}
}

// Supply notes that a job got its nodes, after waiting for that long if it is known.
func (p *Pool) Supply(at time.Time, waited time.Duration) {
	if s := &p.Shortage; s.Lasts() && at.After(s.Last) {
		s.Until, p.Probe = at, Probe{}
	} else if at.Sub(p.Supplied) < evictionWave {
		return
	}
	if p.Supplied = later(p.Supplied, at); waited > 0 {
		p.Waits = latest(p.Waits, waited)
	}
}

// Evict notes an eviction.
func (p *Pool) Evict(e Eviction) {
	if slices.ContainsFunc(p.Evictions, func(known Eviction) bool { return known.At.Sub(e.At).Abs() < evictionWave }) ||
		len(p.Evictions) == maxSamples && e.At.Before(p.Evictions[0].At) {
		return
	}
	p.Evictions = latest(p.Evictions, e)
	slices.SortFunc(p.Evictions, func(a, b Eviction) int { return a.At.Compare(b.At) })
}

func latest[T any](samples []T, sample T) []T {
	return append(slices.Clone(samples[max(0, len(samples)+1-maxSamples):]), sample)
}

// PoolState says whether jobs may try a pool.
type PoolState string

// The states of a pool.
const (
	PoolOpen    PoolState = "open"
	PoolCooling PoolState = "cooling" // no job is sent there
	PoolDue     PoolState = "due"     // the next job that wants it is its probe
	PoolProbing PoolState = "probing" // one job is trying it
)

// State is the pool's state at a moment.
func (p Pool) State(policy catalog.Policy, now time.Time) PoolState {
	switch {
	case !p.Shortage.Lasts():
		return PoolOpen
	case now.Before(p.NextProbe(policy)):
		return PoolCooling
	// A probe that is never heard of again gives way to another.
	case p.Probe.At.After(p.Shortage.Last) && now.Sub(p.Probe.At) < time.Duration(max(policy.Cooldown, policy.Changeover)):
		return PoolProbing
	}
	return PoolDue
}

// NextProbe is when a job may try the pool again, while its shortage lasts.
func (p Pool) NextProbe(policy catalog.Policy) time.Time {
	rest := time.Duration(policy.Cooldown)
	switch p.Shortage.Kind {
	case NoCapacity, Unexplained: // most of these are short, so the rest grows with the shortage
		rest = min(rest, max(rest/4, p.Shortage.Last.Sub(p.Shortage.From)/2))
	case NotOffered, Misconfigured: // these seldom mend by themselves
		rest *= 3
	}
	return p.Shortage.Last.Add(rest)
}

// steady reports whether the pool is known to have nodes now, and has had no trouble for a while.
func (p Pool) steady(policy catalog.Policy, now time.Time) bool {
	since := now.Add(-time.Duration(policy.Changeover) * 5 / 4)
	evicted := len(p.Evictions) > 0 && p.Evictions[len(p.Evictions)-1].At.After(since)
	return !p.Shortage.Lasts() && !p.Shortage.Until.After(since) && !evicted && p.Supplied.After(since.Add(-time.Duration(policy.MaxWait)))
}

// MeanLife is how long the evicted attempts ran on average, or zero if too few were seen.
func (p Pool) MeanLife() time.Duration {
	if len(p.Evictions) < fewestToTell {
		return 0
	}
	var total time.Duration
	for _, e := range p.Evictions {
		total += e.Ran
	}
	return total / time.Duration(len(p.Evictions))
}

// recentLife is the running time for each eviction in the window before now, the survivors' included.
func (p Pool) recentLife(window time.Duration, now time.Time) (life time.Duration, known bool) {
	count := 0
	for _, e := range slices.Backward(p.Evictions) {
		if now.Sub(e.At) >= window {
			break
		}
		life, count = life+e.Ran, count+1
	}
	if count < fewestToTell {
		return 0, false
	}
	return (life + time.Duration(p.Load.Running)*window) / time.Duration(count), true
}

// UsualWait is the median time to get a node, or zero if too few were seen.
func (p Pool) UsualWait() time.Duration {
	if len(p.Waits) < fewestToTell {
		return 0
	}
	var room [maxSamples]time.Duration
	waits := append(room[:0], p.Waits...)
	slices.Sort(waits)
	return waits[len(waits)/2]
}

// History is a pool's shortages, oldest first.
type History []Shortage

// Note adds a shortage, or brings it up to date.
func (h *History) Note(s Shortage) {
	const most = 4096
	i, known := slices.BinarySearchFunc(*h, s, func(a, b Shortage) int { return a.From.Compare(b.From) })
	if !known {
		*h = slices.Insert(*h, i, s)
	} else if (*h)[i].Lasts() {
		(*h)[i] = s
	}
	*h = (*h)[max(0, len(*h)-most):]
}

// Waited is how long the attempt was free to start before it did, or zero if that is unknown.
func (a Attempt) Waited() time.Duration {
	since := later(a.Queued, a.Unblocked)
	if since.IsZero() || a.Started.IsZero() || a.Manual {
		return 0
	}
	if a.Plan != nil {
		since = later(since, later(a.Plan.Decided, a.Plan.NotBefore))
	}
	return max(time.Millisecond, a.Started.Sub(since))
}
