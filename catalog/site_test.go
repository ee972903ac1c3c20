package catalog

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func partition(t *testing.T, s *Site, name string) Partition {
	t.Helper()
	p, err := s.Partition(name)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestEverySizeHasBothTiersAndSoundFallbacks(t *testing.T) {
	s := Default()
	names := strings.Fields(`fsv2-2 fsv2-4 fsv2-8 fsv2-16 fsv2-32 fsv2-48 fsv2-64 fsv2-72
		hbv2-120 hbv3-120 hbv5-368 hc-44 nva-12 nva-36 nch-40 nch-80 ndv2-40`)
	if got := len(s.Partitions()); got != 2*len(names) {
		t.Errorf("%d partitions for %d sizes", got, len(names))
	}
	for _, name := range names {
		p := partition(t, s, "spot-"+name)
		spot, paygo := s.Price(p, time.Now()), s.Price(partition(t, s, "paygo-"+name), time.Now())
		if spot.Hourly <= 0 || spot.Hourly > paygo.Hourly || !spot.Indicative || paygo.Indicative || !spot.BuiltIn || !paygo.BuiltIn {
			t.Errorf("%s: spot %+v, paygo %+v", name, spot, paygo)
		}
		for _, fallback := range p.Size.Fallback {
			if err := partition(t, s, "spot-"+fallback).Fits(Needs{Nodes: 1, CPUs: p.Size.VCPUs, GPUsPerNode: p.Size.GPUs}); err != nil {
				t.Errorf("%s falls back to a smaller size: %v", name, err)
			}
		}
	}
}

func TestSizesInEverySpelling(t *testing.T) {
	for name, want := range map[string]string{
		"hbv2": "hbv2-120", "NVA": "nva-12 nva-36", "fsv2-4": "fsv2-4", "paygo-fsv2-2": "fsv2-2", "spot-hbv3": "hbv3-120",
		"Standard_F2s_v2": "fsv2-2", "F2Sv2": "fsv2-2", "F2s v2": "fsv2-2", "standard_hb368rs_v5": "hbv5-368",
	} {
		sizes, err := Default().Sizes(name)
		var got []string
		for _, size := range sizes {
			got = append(got, size.Name)
		}
		if err != nil || !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s: got %v, %v; want %s", name, got, err, want)
		}
	}
	for _, name := range []string{"", "_", "Standard_", "spot-", "fsv2-3", "spot-spot-hc"} {
		if got, err := Default().Sizes(name); err == nil {
			t.Errorf("%q was read as %v", name, got)
		}
	}
}

func TestUnknownPartitionsGetAMend(t *testing.T) {
	for name, want := range map[string]string{
		"spot-hbv3-12":             "such as spot-hbv3-120",
		"payg-hc44":                "such as paygo-hc-44",
		"spot-fsv2":                "such as spot-fsv2-2",
		"F2Sv2":                    "use spot-fsv2-2 or paygo-fsv2-2",
		strings.Repeat("x\n", 1e5): "unknown partition",
	} {
		_, err := Default().Partition(name)
		if err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 250 || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.20q: got %.300v, want %q", name, err, want)
		}
	}
}

func TestFits(t *testing.T) {
	s := Default()
	small, gpu, limited := partition(t, s, "spot-fsv2-4"), partition(t, s, "spot-nch-80"), partition(t, s, "spot-hc-44")
	limited.MaxNodes, limited.MaxTime = 4, Duration(time.Hour)
	for _, c := range []struct {
		p       Partition
		job     Needs
		refusal string
	}{
		{small, Needs{}, ""},
		{small, Needs{Nodes: 1, CPUs: 4, MemoryMiB: 8192}, ""},
		{small, Needs{Nodes: 2}, "one node only"},
		{small, Needs{CPUs: 5}, "one node only"},
		{small, Needs{Nodes: 1, CPUs: 5}, "has 4 CPUs a node, and the job needs 5"},
		{small, Needs{Nodes: 1, CPUsPerNode: 5}, "has 4 CPUs a node"},
		{small, Needs{MemoryMiB: 8193}, "has 8192 MiB"},
		{small, Needs{GPUsPerNode: 1}, "has 0 GPUs"},
		{gpu, Needs{GPUsPerNode: 2}, ""},
		{limited, Needs{Nodes: 4, CPUs: 176, TimeLimit: time.Hour}, ""},
		{limited, Needs{CPUs: 176}, ""},
		{limited, Needs{CPUs: 177}, "node limit"},
		{limited, Needs{Nodes: 2, CPUs: 89}, "the job needs 45"},
		{limited, Needs{TimeLimit: time.Hour + time.Second}, "time limit"},
	} {
		err := c.p.Fits(c.job)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s, %+v: got %v, want %q", c.p.Name, c.job, err, c.refusal)
		}
	}
}
