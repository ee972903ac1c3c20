package simulate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/reprise/reprise/requeue"
)

// Trace is how many VMs a pool had at each step. Past its end it starts again.
type Trace struct {
	Metadata struct {
		GapSeconds float64 `json:"gap_seconds"`
	} `json:"metadata"`
	Data []float64 `json:"data"`
}

const (
	maxTraceFile = 64 << 20
	year         = 365 * 24 * time.Hour
	// plenty stands for a count that is not known, only that there were enough.
	plenty = 1000
)

func (t Trace) step() time.Duration {
	return time.Duration(t.Metadata.GapSeconds * float64(time.Second))
}

func (t Trace) length() time.Duration { return t.step() * time.Duration(len(t.Data)) }

func (t Trace) at(moment time.Duration) float64 { return t.Data[int(moment/t.step())%len(t.Data)] }

// LoadTrace reads a file, or makes the trace that "synthetic" or "synthetic:SEED" names.
func LoadTrace(source string) (Trace, error) {
	if name, number, seeded := strings.Cut(source, ":"); name == "synthetic" {
		seed, err := strconv.ParseUint(number, 10, 64)
		if seeded && err != nil {
			return Trace{}, fmt.Errorf("%.40q is not a seed: write it like synthetic:7", number)
		}
		return Synthetic(seed), nil
	}
	file, err := os.Open(source)
	if err != nil {
		return Trace{}, fmt.Errorf("%w: give a trace's JSON file, or synthetic", err)
	}
	defer file.Close()
	trace, err := ReadTrace(file)
	if err != nil {
		return trace, fmt.Errorf("%s: %w", source, err)
	}
	return trace, nil
}

// ReadTrace reads a trace's JSON.
func ReadTrace(r io.Reader) (t Trace, err error) {
	text, err := io.ReadAll(io.LimitReader(r, maxTraceFile+1))
	if err != nil {
		return t, err
	}
	if len(text) > maxTraceFile {
		return t, fmt.Errorf("it is over %d MiB: sample it less often", maxTraceFile>>20)
	}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &t); err != nil {
		return t, fmt.Errorf(`it is not a trace (%w): write {"metadata": {"gap_seconds": 300}, "data": [1, 1, 0]} in UTF-8`, err)
	}
	switch gap := t.Metadata.GapSeconds; {
	case len(t.Data) == 0:
		return t, errors.New("it has no data: list the VMs available at each step")
	case gap < 0.001 || gap*float64(len(t.Data)) > 100*year.Seconds():
		return t, errors.New("its metadata.gap_seconds is missing or out of range: give the seconds from one step to the next")
	}
	return t, nil
}

// Synthetic makes a year in which most spells are short, and most of the time is in the few long ones.
func Synthetic(seed uint64) (t Trace) {
	t.Metadata.GapSeconds = 300
	random := rand.New(rand.NewPCG(seed, 0))
	// Log-normal, by median and mean in hours.
	spell := func(vms, median, mean float64) {
		hours := median * math.Exp(random.NormFloat64()*math.Sqrt(2*math.Log(mean/median)))
		for range max(1, int(math.Round(min(hours, 7*24)/t.step().Hours()))) {
			t.Data = append(t.Data, vms)
		}
	}
	for t.length() < year {
		spell(plenty, 0.54, 3.3)
		spell(0, 0.49, 1.9)
	}
	return t
}

// Recorded makes a trace of a pool's own history, from a day before its first shortage until now.
func Recorded(history requeue.History, now time.Time) (t Trace) {
	t.Metadata.GapSeconds = 60
	from := now
	if len(history) > 0 && history[0].From.Before(now) {
		from = history[0].From
	}
	for at := now.Add(-min(year, now.Sub(from)+24*time.Hour)); !at.After(now); at = at.Add(t.step()) {
		for len(history) > 0 && !history[0].Lasts() && !history[0].Until.After(at) {
			history = history[1:]
		}
		if t.Data = append(t.Data, plenty); len(history) > 0 && !history[0].From.After(at) {
			t.Data[len(t.Data)-1] = 0
		}
	}
	return t
}
