package simulate

import (
	"fmt"
	"html"
	"strings"
	"time"
)

// Timeline draws the first run as SVG: a lane for each pool, with its capacity and the job's stays in it.
func (s Setup) Timeline() (string, error) {
	m, err := s.model()
	if err != nil {
		return "", err
	}
	const left, width, top, lane = 150, 800, 40, 32
	played, span := m.play(0, true), m.FinishBy
	for _, stay := range played.stays {
		span = max(span, stay.until)
	}
	x := func(at time.Duration) float64 { return left + width*at.Hours()/span.Hours() }
	bottom := top + lane*len(m.pools)

	var svg strings.Builder
	text := func(x float64, y int, anchor, words string) {
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d" text-anchor="%s">%s</text>`+"\n", x, y, anchor, html.EscapeString(words))
	}
	bar := func(s stay, inset int, colour string) {
		fmt.Fprintf(&svg, `<rect x="%.2f" y="%d" width="%.2f" height="%d" fill="%s"/>`+"\n", x(s.from), top+lane*s.pool+inset, x(s.until)-x(s.from), lane-2*inset, colour)
	}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13" fill="#222">`+"\n", left+width+40, bottom+50)
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	share := fmt.Sprintf(", for %.0f%% of the cost of paygo", 100*played.cost/max(1, m.price(m.paygo, m.Work+m.Changeover)))
	verdict := "late" + share
	if played.onTime {
		verdict = "on time" + share
	} else if played.givenUp {
		verdict = "never finished"
	}
	text(left, 22, "start", m.Policy+": "+verdict)
	for pool, p := range m.pools {
		text(left-8, top+lane*pool+20, "end", p.Partition.Name)
		for from, until := time.Duration(0), m.tick; from < span; until += m.tick {
			if until >= span || m.up(pool, until) != m.up(pool, from) {
				if m.up(pool, from) {
					bar(stay{pool, from, min(until, span)}, 3, "#dde3ea")
				}
				from = until
			}
		}
	}
	for _, stay := range played.stays {
		if stay.pool == m.paygo {
			bar(stay, 9, "#c2570c")
		} else {
			bar(stay, 9, "#1d6fb8")
		}
	}
	fmt.Fprintf(&svg, `<path d="M%.1f %dV%d" stroke="#222" stroke-dasharray="4 3"/>`+"\n", x(m.FinishBy), top-6, bottom)
	text(x(m.FinishBy), top-10, "middle", "deadline")
	unit, name := time.Hour, "h"
	if span < 3*time.Hour {
		unit, name = time.Minute, "min"
	}
	for at, step := time.Duration(0), roundStep(span, unit); at <= span; at += step {
		text(x(at), bottom+16, "middle", fmt.Sprintf("%d %s", at/unit, name))
	}
	text(left, bottom+40, "start", "Grey: the pool had capacity. Blue: the job ran on spot. Orange: it ran on paygo.")
	return svg.String() + "</svg>\n", nil
}

// roundStep is the least of 1, 2, 5, 10, 20... units that cuts the span into no more than ten.
func roundStep(span, unit time.Duration) time.Duration {
	for ; ; unit *= 10 {
		for _, step := range []time.Duration{unit, 2 * unit, 5 * unit} {
			if span/step < 10 {
				return step
			}
		}
	}
}
