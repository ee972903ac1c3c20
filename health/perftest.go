package health

import (
	"regexp"
	"strings"
)

// NoServer is what a perftest client says when its partner does not listen yet.
const NoServer = "Couldn't connect to"

const noDevice = "perftest finds no RDMA device"

var perftestErrors = []message{
	{"Did not detect devices", Fail, noDevice},
	{"Unable to find the Infiniband/RoCE device", Fail, noDevice},
	{"state is Down", Fail, "the InfiniBand port is down"},
	{"Multiple QPs only available on bw tests", Unknown, "a latency test was given -q: leave it out"},
	{NoServer, Unknown, "the other node of the pair did not answer"},
	{"Couldn't listen to port", Unknown, "perftest's TCP port is in use: set health.port to a free one"},
	{"Completion with error", Unknown, "a transfer failed, which usually means that the two sides had unequal options"},
}

var (
	failedStatus   = regexp.MustCompile(`Failed status(?: |-[^\n(]*\()(\d+)`)
	perftestBanner = regexp.MustCompile(`(\w+(?: Bidirectional)? (?:BW|Latency)) Test`)
	queuePairs     = regexp.MustCompile(`Number of qps\s*:\s*(\d+)`)
)

const (
	retriesUsedUp = 12
	// gbitsPerMiB converts perftest's MB/sec, which is MiB/s whatever its header says.
	gbitsPerMiB = 0.008388608
	// Smaller messages cannot fill a link, and larger ones take longer than its latency.
	leastBandwidthBytes, mostLatencyBytes = 65536, 64
)

// perftestTable is the row that counts: the largest size for bandwidth, the smallest for latency.
type perftestTable struct {
	latency      bool
	bytes, value float64
	row          []float64
	sizes        map[float64]bool
	closed       bool
}

func readPerftestTable(output string) (t perftestTable) {
	column, width, scale := 0, 0, 1.0
	t.sizes = map[float64]bool{}
	for line := range strings.Lines(output) {
		fields := strings.Fields(line)
		switch {
		case strings.Contains(line, "#bytes"):
			column, width, scale, t.closed = 0, 0, 1, false
			switch t.latency = !strings.Contains(line, "BW average"); {
			case strings.Contains(line, "t_typical"):
				column = 4
			case strings.Contains(line, "t_avg"):
				column = 2
			case strings.Contains(line, "average[Gb/sec]"):
				column = 3
			case strings.Contains(line, "average[MB/sec]"), strings.Contains(line, "average[MiB/sec]"):
				column, scale = 3, gbitsPerMiB
			}
		case len(fields) > 0 && strings.HasPrefix(fields[0], "---"):
			t.closed = t.closed || width > 0
		case column > 0:
			row := numbers(fields)
			if len(row) <= column || len(row) < width {
				t.closed = t.closed && row == nil
				continue
			}
			width, t.closed = len(row), false
			t.add(row, row[column]*scale)
		}
	}
	return t
}

func (t *perftestTable) add(row []float64, value float64) {
	bytes := row[0]
	t.sizes[bytes] = true
	counts := bytes > t.bytes || bytes == t.bytes && value < t.value
	if t.latency {
		counts = bytes < t.bytes || bytes == t.bytes && value > t.value
	}
	if t.row == nil || counts {
		t.bytes, t.value, t.row = bytes, value, row
	}
}

func readPerftest(output string, standard Standard) []Result {
	table, test := readPerftestTable(output), ""
	for _, banner := range perftestBanner.FindAllStringSubmatch(output, -1) {
		if test != "" && test != banner[1] {
			return []Result{Undecided(Perftest, "this is the output of several tests: judge each by itself")}
		}
		test = banner[1]
	}
	r := table.result(strings.Contains(test, "Write"))
	if qps, ok := figure(output, queuePairs); ok {
		r.Details["qps"] = qps
	}
	if status, failed := figure(output, failedStatus); failed {
		if r.Details["status"] = status; status == retriesUsedUp {
			r = r.Mark(Fail, "a transfer failed after all its retries")
		}
	}
	if m, ok := said(output, perftestErrors); ok && m.meaning == noDevice && standard.Name != "" && !standard.RDMA {
		r = r.Mark(Unknown, "%s, and %s has none, so this test does not apply", noDevice, standard.Name)
	} else if ok {
		r = r.Mark(m.verdict, "%s", m.meaning)
	}
	switch {
	case !table.closed:
		r = r.Mark(Unknown, cutOff)
	case strings.Contains(test, "Bidirectional"):
		r = r.Mark(Unknown, "the floors are for one direction: run it without -b")
	case table.latency && table.bytes > mostLatencyBytes, !table.latency && table.bytes < leastBandwidthBytes:
		r = r.Mark(Unknown, "no floor fits messages of %.0f bytes: run it with -a", table.bytes)
	}
	return []Result{r}
}

// result takes a table with no banner for a read, whose limits are never the stricter.
func (t perftestTable) result(write bool) Result {
	if t.row == nil {
		return Result{Metric: Perftest, Details: map[string]float64{}}
	}
	r := Measured(ReadBW, t.value, "Gb/s")
	switch {
	case t.latency && write:
		r.Metric, r.Unit = WriteLat, "us"
	case t.latency:
		r.Metric, r.Unit = ReadLat, "us"
	case write:
		r.Metric = WriteBW
	}
	r.Details = map[string]float64{"bytes": t.bytes, "sizes": float64(len(t.sizes))}
	if t.latency && len(t.row) > 5 {
		r.Details["t_avg"] = t.row[5]
	}
	return r
}
