package probe

import (
	"math"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/health"
	"github.com/reprise/reprise/health/healthtest"
	"github.com/reprise/reprise/internal/await"
	"github.com/reprise/reprise/internal/need"
)

func init() { healthtest.StandIn() }

func hbv3(t *testing.T) (Node, healthtest.Node) {
	site, hardware := catalog.Default(), healthtest.NewNode(t)
	standard, err := health.StandardOf(site, "hbv3")
	if err != nil {
		t.Fatal(err)
	}
	site.Health.InfiniBand, site.Health.Port, site.Health.SolveOrder = hardware.InfiniBand, hardware.Port, 100
	site.Health.Skip = []string{"cpus", "memory", "solve", "triad", "scratch", "hpcc"}
	return Node{Name: "probed", Standard: standard, Settings: site.Health}, hardware
}

func expect(t *testing.T, r health.Result, verdict health.Verdict, reason string) {
	t.Helper()
	if r.Verdict != verdict || !strings.Contains(r.Reason, reason) {
		t.Errorf("%s is %s (%s), want %s (%s)", r.Metric, r.Verdict, r.Reason, verdict, reason)
	}
}

func TestTheResidualCheckCatchesOneWrongBit(t *testing.T) {
	system := randomSystem(100)
	x := system.clone().solve(t.Context())
	if !system.solvedBy(x) {
		t.Fatal("the right answer is refused")
	}
	for _, wrong := range []float64{math.Float64frombits(math.Float64bits(x[7]) ^ 1<<30), math.NaN(), math.Inf(1)} {
		if x[7] = wrong; system.solvedBy(x) {
			t.Errorf("%v passes", wrong)
		}
	}
}

func TestRealHPCC(t *testing.T) {
	need.Programs(t, "hpcc", "mpirun")
	n, _ := hbv3(t)
	results := n.hpcc(t.Context())
	expect(t, health.Worst(results), health.OK, "")
	if len(results) != 2 || *results[0].Value <= 0 || results[0].Details["n"] < 200 {
		t.Errorf("%+v", results)
	}
}

func TestRealPerftestWithNoDevice(t *testing.T) {
	need.Programs(t, "ib_read_bw")
	n, _ := hbv3(t)
	if devices, _ := os.ReadDir(catalog.Default().Health.InfiniBand); len(devices) > 0 {
		t.Skip("this machine has an RDMA device")
	}
	n.Settings.InfiniBand = t.TempDir()
	report := n.Alone(t.Context(), health.Full)
	expect(t, report.Results[0], health.Fail, "no InfiniBand device")
	expect(t, report.Results[1], health.Fail, "perftest finds no RDMA device")
}

func TestPorts(t *testing.T) {
	for file, c := range map[string]struct {
		value   string
		verdict health.Verdict
	}{
		"counters/symbol_error": {"99999", health.OK}, "state": {"2: INIT", health.Fail}, "phys_state": {"", health.Unknown},
		"rate": {"100 Gb/sec (2X HDR)", health.Fail}, "link_layer": {"Ethernet", health.Fail},
	} {
		n, hardware := hbv3(t)
		hardware.Set(file, c.value)
		expect(t, n.portState(), c.verdict, "")
	}
	n, hardware := hbv3(t)
	since := watchErrors(n.ports())
	hardware.Set("counters/link_downed", "0")
	expect(t, since(), health.OK, "")
	hardware.Set("counters/port_xmit_discards", "1001")
	expect(t, since(), health.Warn, "port_xmit_discards")
	hardware.Set("counters/link_downed", "1002")
	expect(t, since(), health.Fail, "link_downed of mlx5_ib0 grew by 2")
}

func TestTheMeterCountsWords(t *testing.T) {
	n, hardware := hbv3(t)
	start := time.Now()
	sample, err := n.Meter(start)
	if err != nil {
		t.Fatal(err)
	}
	hardware.Set("counters/port_xmit_data", "12500001000")
	hardware.Set("counters/port_rcv_data", "5")
	if traffic := sample(start.Add(2 * time.Second)); len(traffic) != 1 || *traffic[0].Sent != 200 || traffic[0].Received != nil {
		t.Errorf("%+v", traffic)
	}
}

func TestAPairWithItselfAndWithNobody(t *testing.T) {
	n, hardware := hbv3(t)
	t.Setenv("PATH", hardware.Bin)
	report := n.Alone(t.Context(), health.Full)
	if expect(t, report.Result, health.OK, ""); len(report.Results) != 6 {
		t.Errorf("%+v", report.Results)
	}
	n.Settings.PairLimit = catalog.Duration(time.Second)
	expect(t, n.Measure(t.Context(), n.Listens(netip.MustParseAddr("127.0.0.1")))[0], health.Unknown, "")
}

func TestASitesOwnChecks(t *testing.T) {
	n, _ := hbv3(t)
	input := filepath.Join(t.TempDir(), "HPL.dat")
	if err := os.WriteFile(input, []byte("T/V \nWR0 9000 1 1 1 2.5 3100\n||Ax-b||= 0.1 ... PASSED\n0 tests skipped\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		kind, script string
		verdict      health.Verdict
		reason       string
	}{
		{"status", "true", health.OK, ""},
		{"status", "echo nearly full; exit 1", health.Warn, "nearly full"},
		{"status", "echo /home is gone; exit 2", health.Fail, "/home is gone"},
		{"status", "no-such-program", health.Unknown, "127"},
		{"status", "kill -9 $$", health.Unknown, "killed"},
		{"nhc", "true", health.OK, ""},
		{"nhc", "echo 'ERROR:  nhc:  Health check failed:  check_gpu_count'", health.Fail, "check_gpu_count"},
		{"nhc", "echo no config; exit 1", health.Unknown, "no config"},
		{"hpl", "cp HPL.dat HPL.out", health.OK, ""},
		{"hpl", "cat HPL.dat; exit 3", health.Unknown, "exited with 3"},
	} {
		check := catalog.Check{Name: "mine", Kind: c.kind, Run: []string{"sh", "-c", c.script}, Files: []string{input}}
		expect(t, n.configured(t.Context(), check)[0], c.verdict, c.reason)
	}
}

func TestAHungToolIsEndedWithItsChildren(t *testing.T) {
	n, _ := hbv3(t)
	file := filepath.Join(t.TempDir(), "pid")
	n.Settings.Checks = []catalog.Check{{Name: "hung", Kind: "status", Quick: true, Limit: catalog.Duration(time.Second),
		Run: []string{"sh", "-c", `trap '' TERM; sleep 600 & printf $! >"$0"; wait`, file}}}
	expect(t, n.Check(t.Context(), health.Quick).Result, health.Unknown, "did not end within 1s")
	pid, _ := os.ReadFile(file)
	await.That(t, "the child to end", func() bool {
		command, _ := os.ReadFile("/proc/" + string(pid) + "/cmdline")
		return !strings.HasPrefix(string(command), "sleep")
	})
}

func TestNothingRunsBesideAJob(t *testing.T) {
	n, _ := hbv3(t)
	t.Chdir(t.TempDir())
	step, err := net.Listen("unix", "./probed_42.4294967291")
	if err != nil {
		t.Fatal(err)
	}
	defer step.Close()
	expect(t, n.Check(t.Context(), health.Quick).Result, health.Unknown, "a job is on the node")
	n.OwnJob = "42"
	expect(t, n.Check(t.Context(), health.Quick).Result, health.OK, "")
}

func TestAnOlderGPUDriver(t *testing.T) {
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "nvidia-smi"), []byte(`#!/bin/sh
case $1 in
*driver_version*) echo '0, Tesla V100, 470.82, 32510, 80, Enabled, 0, 0, No' ;;
*throttle*) printf 'index, clocks_throttle_reasons.active\n0, 0x20\n' ;;
*) echo 'Field "x" is not a valid field to query.'; exit 2 ;;
esac`), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin)
	expect(t, Node{}.gpus(t.Context())[0], health.Warn, "slowed by heat")
}

func TestTheGatesReportIsSentOnceAndOnlyForThisBoot(t *testing.T) {
	outbox := Outbox(t.TempDir())
	var sent []string
	for name, at := range map[string]time.Time{"an image's": time.Unix(1, 0), "this boot's": time.Now()} {
		if err := outbox.Leave(health.Report{Node: name, Time: at}); err != nil {
			t.Fatal(err)
		}
		_ = outbox.Deliver(func(health.Report) error { return net.ErrClosed })
		for range 2 {
			_ = outbox.Deliver(func(r health.Report) error { sent = append(sent, r.Node); return nil })
		}
	}
	if !slices.Equal(sent, []string{"this boot's"}) {
		t.Error(sent)
	}
}
