package health

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/reprise/reprise/catalog"
)

// tolerance is the share by which a node may miss a floor and only be warned of.
const tolerance = 0.10

type floor struct {
	value    float64
	estimate bool
}

// Standard is what a node of one size should have and do. The zero value expects nothing.
type Standard struct {
	catalog.Size
	// Ports is the number of InfiniBand ports, and Rate that of each in Gb/s, if it is known.
	Ports  int
	Rate   float64
	floors map[Metric]floor
}

// family holds the figures of a VM series. docs/health.md gives their sources.
type family struct {
	name             string
	vm               *regexp.Regexp // its group matches in a size with constrained cores
	ports            int
	rate             float64
	link, triad, hpl floor
}

var families = []family{
	{"hbv2", vmName(`hb120(-\d+)?rs_?v2`), 1, 200, floor{190, false}, floor{285_000, false}, floor{3000, true}},
	{"hbv3", vmName(`hb120(-\d+)?rs_?v3`), 1, 200, floor{190, false}, floor{320_000, false}, floor{3000, true}},
	{"hbv4", vmName(`hb176(-\d+)?rs_?v4`), 1, 400, floor{390, false}, floor{665_500, false}, floor{5700, true}},
	{"hbv5", vmName(`hb368(-\d+)?rs_?v5`), 4, 200, floor{190, true}, floor{5_900_000, true}, floor{12_000, true}},
	{"hc", vmName(`hc44(-\d+)?rs`), 1, 100, floor{95, false}, floor{170_000, true}, floor{2670, true}},
	{"ndv2", vmName(`nd40()rs_?v2`), 1, 100, floor{78, false}, floor{}, floor{}},
}

func vmName(pattern string) *regexp.Regexp {
	return regexp.MustCompile(`^(?i)(?:standard_)?` + pattern + `$`)
}

// StandardOf finds the standard of a type, size, partition or VM name.
// A type stands for its smallest size.
func StandardOf(site *catalog.Site, name string) (Standard, error) {
	s := Standard{Size: catalog.Size{Name: name, VM: name}, floors: map[Metric]floor{}}
	sizes, err := site.Sizes(name)
	if err == nil {
		s.Size = sizes[0]
	}
	for _, f := range families {
		if match := f.vm.FindStringSubmatch(s.VM); match != nil || strings.EqualFold(name, f.name) {
			s.adopt(f, match != nil && match[1] != "")
			err = nil
		}
	}
	if s.RDMA {
		s.Ports = max(s.Ports, 1)
	}
	// Floors for a whole type give way to those for the one size.
	keys := slices.Sorted(maps.Keys(site.Health.Floors))
	for _, ofType := range []bool{true, false} {
		for _, key := range keys {
			sizes, _ := site.Sizes(key)
			if strings.EqualFold(key, s.Type) == ofType && slices.ContainsFunc(sizes, func(size catalog.Size) bool { return size.Name == s.Name }) {
				for metric, value := range site.Health.Floors[key] {
					s.floors[Metric(metric)] = floor{value: value}
				}
			}
		}
	}
	return s, err
}

func (s *Standard) adopt(f family, constrained bool) {
	s.RDMA, s.Ports, s.Rate = true, f.ports, f.rate
	// The latencies were published for another series.
	s.floors = map[Metric]floor{ReadBW: f.link, WriteBW: f.link, Stream: f.triad, ReadLat: {6, true}, WriteLat: {3, true}}
	if !constrained {
		s.floors[HPL] = f.hpl
	}
}

// Grade holds a sound measurement to its floor.
func (s Standard) Grade(r Result) Result {
	if r.Verdict != OK || r.Value == nil || !slices.Contains(speeds, r.Metric) {
		return r
	}
	f := s.floors[r.Metric]
	switch {
	case *r.Value == 0 && r.Metric.isLatency():
		return r.Mark(Unknown, "no link has a latency of 0: run it again")
	case *r.Value == 0 && (f.value == 0 || f.estimate):
		return r.Mark(Fail, "a speed of 0 %s means that nothing got done", r.Unit)
	case f.value == 0:
		r.Reason = "there is no floor for " + cmp.Or(s.Name, "a node of unknown size") + ", so only its peers can judge the speed"
		return r
	}
	r.Estimate = f.estimate
	if f.estimate {
		return r.heldTo(f.value, "the estimated limit")
	}
	return r.heldTo(f.value, "the limit")
}

func (r Result) heldTo(mark float64, what string) Result {
	r.Floor, r.Reason = mark, ""
	miss, verdict := r.Metric.shortfall(*r.Value, mark), Warn
	if miss <= 0 {
		return r
	}
	if miss > tolerance {
		verdict = Fail
	}
	return r.Mark(verdict, "%.7g %s misses %s of %.7g by %.0f%%", *r.Value, r.Unit, what, mark, math.Ceil(100*miss))
}
