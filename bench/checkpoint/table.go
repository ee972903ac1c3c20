package main

import (
	"fmt"
	"slices"
)

const heading = `| Case | Step | Seconds | Time | Fastest peer | CPU seconds | CPU | MiB sent | Bytes | Memory, MiB |
|---|---|---|---|---|---|---|---|---|---|`

// row has each tool's samples of one step.
type row struct {
	step    string
	samples map[string][]sample
}

// format gives Reprise's medians, each followed by the best peer's over it: above 1x, Reprise is better.
func (r *row) format(name string, tools []tool) string {
	compare := func(measure func(sample) float64) (own float64, ratio, peer string) {
		best := 0.0
		for i, t := range tools {
			var values []float64
			for _, s := range r.samples[t.name] {
				values = append(values, measure(s))
			}
			slices.Sort(values)
			if median := values[len(values)/2]; i == 0 {
				own = median
			} else if i == 1 || median < best {
				best, peer = median, t.name
			}
		}
		if best > 0 {
			ratio = fmt.Sprintf("%.2fx", best/own)
		}
		return own, ratio, peer
	}
	seconds, time, peer := compare(func(s sample) float64 { return s.seconds })
	cpuSeconds, cpu, _ := compare(func(s sample) float64 { return s.cpu })
	memory, _, _ := compare(func(s sample) float64 { return s.memoryMiB })
	sent := "|"
	if own, ratio, _ := compare(func(s sample) float64 { return s.sentMiB }); own > 0 && r.step != "restore" {
		sent = fmt.Sprintf("%.3f | %s", own, ratio)
	}
	return fmt.Sprintf("| %s | %s | %.2f | %s | %s | %.2f | %s | %s | %.0f |", name, r.step, seconds, time, peer, cpuSeconds, cpu, sent, memory)
}
