package catalog

import (
	"encoding/json"
	"math/big"
	"strings"
	"testing"
	"time"
)

func TestMoneyReadsAndPrintsExactly(t *testing.T) {
	for _, c := range []struct {
		text    string
		want    Money
		printed string
	}{
		{"0", 0, "0.00"},
		{"12.5", 12_500_000, "12.50"},
		{".396", 396_000, "0.396"},
		{"0.000001", 1, "0.000001"},
		{"-3.10000000", -3_100_000, "-3.10"},
		{"999999999999.999999", 999_999_999_999_999_999, "999999999999.999999"},
	} {
		got, err := ParseMoney(c.text)
		if err != nil || got != c.want || got.String() != c.printed {
			t.Errorf("%q: got %d (%s), %v; want %d (%s)", c.text, int64(got), got, err, int64(c.want), c.printed)
		}
	}
	if data, _ := json.Marshal(Money(396_000)); string(data) != `"0.396"` {
		t.Errorf("JSON is %s, want a decimal string", data)
	}
}

func TestMoneyRefusesWhatItCannotHoldOrWouldGuess(t *testing.T) {
	for _, text := range []string{"", ".", "1,5", "1,000.00", "$3", "1e9", "NaN", "0.0000001", "1000000000001", ".-5", "1.2.3", strings.Repeat("9", 99)} {
		if got, err := ParseMoney(text); err == nil {
			t.Errorf("%q was read as %s", text, got)
		}
	}
}

func FuzzParseMoney(f *testing.F) {
	for _, seed := range []string{"0.396", "-12", "+.5", "1e3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseMoney(text)
		if err != nil {
			return
		}
		if want, ok := new(big.Rat).SetString(text); !ok || want.Cmp(big.NewRat(int64(got), int64(Unit))) != 0 {
			t.Fatalf("%q was read as %s, not %v", text, got, want)
		}
		if again, err := ParseMoney(got.String()); err != nil || again != got {
			t.Fatalf("%s reads back as %s, %v", got, again, err)
		}
	})
}

func TestDurationsInGoAndSlurmForms(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0s", "90m": "1h30m0s", "1.5h": "1h30m0s", "90": "1h30m0s", "59:59": "59m59s", "1:30:00": "1h30m0s",
		"2-12": "60h0m0s", "2-12:30": "60h30m0s", "2-12:30:15": "60h30m15s",
	} {
		var d Duration
		if err := d.UnmarshalText([]byte(text)); err != nil || d.String() != want {
			t.Errorf("%q: got %s, %v; want %s", text, d, err, want)
		}
	}
	for _, text := range []string{"", "-5m", "-5", "1:2:3:4", "2-", "soon", "1.5", "9999999999h"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q was read as %s", text, got)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	for _, seed := range []string{"90m", "9999-999999:999999:999999", "59:59"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseDuration(text)
		if err != nil {
			return
		}
		if again, err := ParseDuration(Duration(got).String()); got < 0 || err != nil || again != got {
			t.Fatalf("%q is %s, which reads back as %s, %v", text, got, again, err)
		}
	})
}

func TestNeedsKeepsItsStoredForm(t *testing.T) {
	const stored = `{"nodes":2,"cpus":8,"cpus_per_node":4,"memory_mib":512,"gpus_per_node":1,"exclusive":true,"time_limit":60000000000}`
	var got Needs
	if err := json.Unmarshal([]byte(stored), &got); err != nil || got != (Needs{Nodes: 2, CPUs: 8, CPUsPerNode: 4, MemoryMiB: 512, GPUsPerNode: 1, Exclusive: true, TimeLimit: time.Minute}) {
		t.Errorf("got %+v, %v", got, err)
	}
}
