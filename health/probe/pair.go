package probe

import (
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/reprise/reprise/health"
)

// perftests are run in this order by both sides, each on a port of its own.
var perftests = []struct {
	metric  health.Metric
	options []string
}{
	{health.ReadBW, []string{"-a", "-q", "20", "--report_gbits"}},
	{health.WriteBW, []string{"-a", "-q", "20", "--report_gbits"}},
	{health.ReadLat, []string{"-F", "-a"}},
	{health.WriteLat, []string{"-F", "-a"}},
}

// serverPatience is how long a client keeps trying a server that does not listen.
const serverPatience = 30 * time.Second

// Listens returns where the node would serve a pair, or zero if it has no working port.
func (n Node) Listens(address netip.Addr) netip.AddrPort {
	if n.withoutRDMA() != "" || n.portState().Verdict != health.OK {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(address, uint16(n.Settings.Port))
}

func devices(ports []port) (names []string) {
	for _, p := range ports {
		names = append(names, p.device())
	}
	if names == nil {
		return []string{"mlx5_ib0"} // so that perftest does not settle for the Ethernet device
	}
	return names
}

func perftest(test int, device string, firstPort int) []string {
	t := perftests[test]
	return slices.Concat([]string{string(t.metric)}, t.options, []string{"-d", device, "-p", strconv.Itoa(firstPort + test)})
}

// Serve is the server's side of a pair. The client has the figures; this returns the node's own error counters.
func (n Node) Serve(ctx context.Context) []health.Result {
	ctx, stop := n.guard(ctx, n.Settings.PairLimit)
	defer stop()
	ports := n.ports()
	errorsSince := watchErrors(ports)
	for _, device := range devices(ports) {
		for test := range perftests {
			_, _, _ = execute(ctx, "", nil, perftest(test, device, n.Settings.Port)...) // the client reports what came of it
		}
	}
	return []health.Result{errorsSince()}
}

// Measure is the client's side of a pair. Of several devices, the worst counts.
func (n Node) Measure(ctx context.Context, server netip.AddrPort) (results []health.Result) {
	ctx, stop := n.guard(ctx, n.Settings.PairLimit)
	defer stop()
	ports := n.ports()
	errorsSince := watchErrors(ports)
	byTest := make([][]health.Result, len(perftests))
tests:
	for _, device := range devices(ports) {
		for test := range perftests {
			r := n.measure(ctx, test, device, server)
			if byTest[test] = append(byTest[test], r); r.Verdict == health.Unknown || r.Broken() {
				break tests // the two sides are out of step
			}
		}
	}
	for _, ofDevices := range byTest {
		if len(ofDevices) > 0 {
			results = append(results, health.Worst(ofDevices))
		}
	}
	if len(ports) > 0 {
		results = append(results, errorsSince())
	}
	return results
}

// measure retries the client itself, since a probe would use up the server's one connection.
func (n Node) measure(ctx context.Context, test int, device string, server netip.AddrPort) health.Result {
	metric := perftests[test].metric
	command := append(perftest(test, device, int(server.Port())), server.Addr().WithZone("").String())
	patience := min(serverPatience, time.Duration(n.Settings.PairLimit)/2)
	for began := time.Now(); ; time.Sleep(50*time.Millisecond + time.Since(began)/10) {
		output, status, err := execute(ctx, "", nil, command...)
		if !strings.Contains(output, health.NoServer) || time.Since(began) > patience {
			r := judged(metric, n.Standard, output, status, err)[0]
			r.Metric = metric
			return r
		}
	}
}

// Alone runs a suite with no other node, so that a full one tests the link against itself.
func (n Node) Alone(ctx context.Context, suite health.Task) health.Report {
	report := n.Check(ctx, suite)
	if suite != health.Full {
		return report
	}
	if why := n.withoutRDMA(); why != "" {
		report.Skipped = append(report.Skipped, "perftest: "+why)
		return report
	}
	var server sync.WaitGroup
	defer server.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	server.Go(func() { n.Serve(ctx) })
	self := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(n.Settings.Port))
	return report.With(append(report.Results, n.Measure(ctx, self)...))
}
