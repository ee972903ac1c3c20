package catalog

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func load(t *testing.T, content string) (*Site, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "site.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func mustLoad(t *testing.T, content string) *Site {
	t.Helper()
	s, err := load(t, content)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func sample(t testing.TB) string {
	data, err := os.ReadFile("testdata/site.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestSiteFileOverridesPiecemeal(t *testing.T) {
	s := mustLoad(t, sample(t))
	policy := Default().Policy
	policy.MaxWait, policy.MaxAttempts = Duration(time.Hour), 20
	if s.Policy != policy || s.Charging != (Charging{FreeUnder: Duration(30 * time.Minute), DefaultTimeLimit: Duration(24 * time.Hour)}) {
		t.Errorf("policy %+v, charging %+v", s.Policy, s.Charging)
	}
	if want := (Service{URL: "https://scheduler.example:8443", Admins: []string{"root", "hpc-admin"}, KeepJobs: Default().Service.KeepJobs}); !reflect.DeepEqual(s.Service, want) {
		t.Errorf("service %+v", s.Service)
	}
	hpc := partition(t, s, "hpc")
	if hpc.MaxNodes != 16 || hpc.Size.VCPUs != 120 || !slices.Equal(hpc.Size.Fallback, []string{"hbv4-176", "hbv2-120"}) {
		t.Errorf("hpc is %+v", hpc)
	}
	if p, _ := s.PartitionOf(hpc.Size, Spot); p.Name != "hpc" || partition(t, s, "spot-hbv3-120").Name != "hpc" {
		t.Errorf("the standard name outlived its mapping: %s", p.Name)
	}
	if p := partition(t, s, "spot-hc-44"); p.MaxTime != Duration(48*time.Hour) {
		t.Errorf("spot-hc-44 is %+v", p)
	}
	added := partition(t, s, "spot-hbv4-176").Size
	if _, offered := s.PartitionOf(added, Paygo); offered || added.MemoryMiB != 768*1024 || !added.RDMA {
		t.Errorf("hbv4 is %+v; offered with no price: %v", added, offered)
	}
}

func TestPriceInForce(t *testing.T) {
	s := mustLoad(t, sample(t))
	for _, c := range []struct {
		partition, at string
		want          Price
	}{
		{"hpc", "2026-12-31T23:59:59Z", Price{316_800, true, true}},
		{"hpc", "2027-01-01T00:00:00Z", Price{Hourly: 350_000}},
		{"hpc", "2027-03-01T00:59:59+01:00", Price{Hourly: 350_000}},
		{"hpc", "2027-03-01T00:00:00Z", Price{Hourly: 450_000}},
		{"paygo-hbv3-120", "2027-03-01T00:00:00Z", Price{2_880_000, true, true}},
		{"spot-hbv4-176", "2026-01-01T00:00:00Z", Price{750_000, true, false}},
	} {
		at, _ := time.Parse(time.RFC3339, c.at)
		if got := s.Price(partition(t, s, c.partition), at); got != c.want {
			t.Errorf("%s at %s: got %+v, want %+v", c.partition, c.at, got, c.want)
		}
	}
	free := mustLoad(t, "prices: [{size: hc, tier: spot, hourly: 0}]")
	if got := free.Price(partition(t, free, "spot-hc-44"), time.Now()); got != (Price{}) {
		t.Errorf("an undated price of zero gave %+v", got)
	}
}

func TestOnlyWhatTheSiteHasIsOffered(t *testing.T) {
	for _, content := range []string{
		"currency: EUR\nprices: [{size: hc, tier: spot, hourly: 1}]",
		"standard_partitions: no\npartitions:\n  spot-hc-44:\n",
	} {
		if got := mustLoad(t, content).Partitions(); len(got) != 1 || got[0].Name != "spot-hc-44" {
			t.Errorf("%q offers %v", content, got)
		}
	}
}

func TestSiteFileAsPeopleSaveIt(t *testing.T) {
	clean := sample(t)
	want := mustLoad(t, clean)
	for name, content := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":       "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"markers":      "# Our site\n---\n" + clean + "---\n",
		"spellings": strings.NewReplacer("max_wait", "Max-Wait", "GBP", "gbp", "tier: spot", "tier: Spot", "0.35", `"0.35"`,
			"[root, hpc-admin]", "root, hpc-admin", "rdma: true", "rdma: yes").Replace(clean),
		"alias": strings.Replace(strings.ReplaceAll(clean, "2027-01-01", "*day"), "*day", "&day 2027-01-01", 1),
	} {
		if got, err := load(t, content); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives another site: %v", name, err)
		}
	}
	for _, content := range []string{"", "# nothing yet\n", "policy:\nprices:\n"} {
		if !reflect.DeepEqual(mustLoad(t, content), Default()) {
			t.Errorf("%q is not the built-in site", content)
		}
	}
}

var faults = map[string]string{
	"\npolcy:":                                              `:2: unknown key "polcy": did you mean policy?`,
	"policy:\n  cooldown: 600":                              ":2: cooldown: 600 has no unit: write 600s, 600m or 600h",
	"policy:\n  cooldown: -1m":                              `:2: cooldown: "-1m" is not a duration`,
	"policy:\n  backoff_base: 0":                            `:2: backoff_base: "0" is out of range`,
	"policy:\n  backoff_base: 1h":                           ":2: policy: backoff_cap (10m0s) is below backoff_base",
	"policy:\n  stalled_attempts: 0":                        ":2: stalled_attempts: \"0\" is out of range: write a whole number from 1",
	"policy:\n  max_wait: 1h\n  Max-Wait: 2h":               `:3: "max_wait" is also on line 2: keep one`,
	"policy: fast":                                          ":1: policy: write indented",
	"policy:\n\tcooldown: 1m":                               "line 2: found character that cannot start any token: write YAML",
	"policy: {}\n---\ncharging: {}":                         ":3: a second document",
	"- a":                                                   ":1: site file: write indented",
	"version: 2":                                            ":1: version: this release reads version 1",
	"currency: £":                                           `:1: currency: "£" is not a currency code`,
	"\ncurrency: GBP":                                       ":2: there are no prices in GBP",
	"per_usd: 0.8":                                          ":1: per_usd is set but the currency is USD",
	"standard_partitions: false":                            "there are no partitions",
	"standard_partitions: maybe":                            "write true or false",
	"service: {admins: {a: b}}":                             ":1: admins: write a list",
	"service: {url: [a]}":                                   ":1: url: write a single value",
	"partitions:\n  hpc: {size: hbv3}":                      ":2: partition hpc needs a size and a tier",
	"partitions:\n  hpc: {size: fsv2}":                      `:2: size: "fsv2" has several sizes`,
	"partitions:\n  hpc: {tier: cheap}":                     `:2: tier: "cheap" is not a tier`,
	"partitions:\n  a b:":                                   `:2: "a b" is not a name`,
	"currency: EUR\npartitions:\n  spot-hc:":                ":3: partition spot-hc has no price in EUR",
	"sizes:\n  d-8: {vcpus: 8}":                             ":2: d-8 is a new size: give its vcpus and memory_gib",
	"sizes:\n  hbv3: {rdma: false}":                         ":2: hbv3 already stands for a size: write hbv3-120",
	"sizes:\n  hc-44: {vm: F2Sv2}":                          `:2: "F2Sv2" is already the size fsv2-2`,
	"sizes:\n  hc-44: {fallback: hvb3}":                     `:2: fallback of hc-44: unknown size "hvb3"`,
	"prices:\n  hc: 1":                                      ":2: prices: write a list",
	"prices:\n- {size: hc, tier: spot}":                     ":2: prices: a price is incomplete",
	"prices:\n- hourly: -1":                                 ":2: hourly: -1 is out of range",
	"prices:\n- hourly: 0,40":                               `:2: hourly: "0,40" is not an amount`,
	"prices:\n- {hourly: 0,40}":                             `:2: "40" stands alone`,
	"prices:\n- from: 01/02/2027":                           `:2: from: "01/02/2027" is not a date`,
	"prices:\n- &p {size: hc, tier: spot, hourly: 1}\n- *p": "also prices hc-44 on spot",
}

func TestFaultsNameTheLineAndTheMend(t *testing.T) {
	for content, want := range faults {
		if _, err := load(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func TestSiteFileLimits(t *testing.T) {
	many := func(format string) string {
		var lines strings.Builder
		for i := range maxPartitions + 1 {
			fmt.Fprintf(&lines, format, i)
		}
		return lines.String()
	}
	for want, content := range map[string]string{
		"over 1 MiB":        strings.Repeat("#", maxSiteFile+1),
		"over 250 of":       "sizes:" + many("\n  d-%d: {vcpus: 1, memory_gib: 1}"),
		"over 1000 of":      "partitions:" + many("\n  p%d: {size: hc, tier: spot}"),
		"over 20 fallbacks": "sizes:\n  hc-44:\n    fallback: " + many("d-%d,"),
	} {
		if _, err := load(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDocumentedSiteFileLoads(t *testing.T) {
	page, err := os.ReadFile("../docs/site.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := strings.Split(string(page), "```yaml\n")[1:]
	if len(blocks) == 0 {
		t.Fatal("no example")
	}
	for _, block := range blocks {
		example, _, _ := strings.Cut(block, "```")
		mustLoad(t, example)
	}
}

func FuzzSiteFile(f *testing.F) {
	f.Add([]byte(sample(f)))
	for content := range faults {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := parse(data, ".", nil)
		if err != nil {
			if strings.Contains(err.Error(), "\n") {
				t.Fatalf("not one line: %v", err)
			}
			return
		}
		for _, p := range s.Partitions() {
			if found := partition(t, s, p.Name); found.Name != p.Name || p.Size.VCPUs < 1 || len(s.prices[p.offer()]) == 0 {
				t.Fatalf("unusable partition %+v", p)
			}
			for _, fallback := range p.Size.Fallback {
				if sizes, err := s.Sizes(fallback); err != nil || sizes[0].Name != fallback {
					t.Fatalf("fallback %s is %v, %v", fallback, sizes, err)
				}
			}
		}
	})
}
