package catalog

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Health holds the settings of the node checks.
type Health struct {
	Every Duration // the time between full checks of an idle node; zero is never
	// The limits bound a quick check, a node's own part of a full one, and one pair's tests.
	QuickLimit, FullLimit, PairLimit Duration
	MaxDrains, MaxDrainPercent       int
	// Floors holds the site's own, by size and then by metric.
	Floors map[string]map[string]float64

	// The rest is read only on the node that it concerns.
	Checks     []Check
	Skip       []string // built-in checks to leave out
	Scratch    string
	InfiniBand string // the kernel's folder of devices
	Port       int    // the first of four for perftest
	SolveOrder int    // the unknowns in each CPU's linear system
}

// Check is a program that a site has its nodes run.
type Check struct {
	Name  string
	Kind  string // how its outcome is read
	Run   []string
	Files []string // copied into the fresh folder that it runs in
	Quick bool     // it is part of the gate too
	Limit Duration
}

var (
	checkKinds    = []string{"status", "nhc", "hpl", "linpack", "hpcc", "stream"}
	builtInChecks = []string{"cpus", "memory", "solve", "triad", "scratch", "infiniband", "gpus", "hpcc"}
	floorMetrics  = []string{"hpl", "stream", "ib_read_bw", "ib_write_bw", "ib_read_lat", "ib_write_lat", "solve", "triad", "hpcc", "hpcc_stream"}
	metricName    = regexp.MustCompile(`^[A-Za-z0-9_-]{1,40}$`)
)

func defaultHealth() Health {
	return Health{
		Every: Duration(24 * time.Hour), QuickLimit: Duration(30 * time.Second), FullLimit: Duration(2 * time.Hour), PairLimit: Duration(20 * time.Minute),
		MaxDrains: 10, MaxDrainPercent: 20, InfiniBand: "/sys/class/infiniband", Port: 18515, SolveOrder: 1000,
	}
}

func (h *Health) read(n *yaml.Node) error {
	err := section(fields{
		"every":             duration(&h.Every, 0),
		"quick_limit":       duration(&h.QuickLimit, time.Second),
		"full_limit":        duration(&h.FullLimit, time.Second),
		"pair_limit":        duration(&h.PairLimit, time.Second),
		"max_drains":        whole(&h.MaxDrains, 0),
		"max_drain_percent": whole(&h.MaxDrainPercent, 1),
		"floors":            entries(h.readFloors),
		"checks":            entries(h.readCheck),
		"skip":              list(&h.Skip),
		"scratch":           text(&h.Scratch),
		"infiniband":        text(&h.InfiniBand),
		"port":              whole(&h.Port, 1),
		"solve_order":       whole(&h.SolveOrder, 50),
	})(n)
	if err != nil {
		return err
	}
	for _, name := range h.Skip {
		if !slices.Contains(builtInChecks, name) {
			return fmt.Errorf("there is no built-in check %.40q to skip: choose from %s", name, strings.Join(builtInChecks, ", "))
		}
	}
	if h.Port > 65532 || h.SolveOrder > 10_000 {
		return errors.New("keep port at most 65532, and solve_order at most 10000")
	}
	return nil
}

func (h *Health) readFloors(size, n *yaml.Node) error {
	floors, known := map[string]float64{}, fields{}
	for _, metric := range floorMetrics {
		known[metric] = scalar(new(float64), func(s string) (float64, error) {
			floor, err := strconv.ParseFloat(s, 64)
			if err != nil || math.IsNaN(floor) || floor < 0 || floor > 1e12 {
				return 0, fmt.Errorf("%.40q is not a floor: write a number such as 185.5, or 0 for none", s)
			}
			floors[metric] = floor
			return floor, nil
		})
	}
	if h.Floors == nil {
		h.Floors = map[string]map[string]float64{}
	}
	h.Floors[size.Value] = floors
	return readValue(size.Value, n, section(known))
}

// checkFloors waits until the site's own sizes are known.
func (s *Site) checkFloors() error {
	for name := range s.Health.Floors {
		if _, err := s.Sizes(name); err != nil {
			return fmt.Errorf("health: floors: %w", err)
		}
	}
	return nil
}

func (h *Health) readCheck(name, n *yaml.Node) error {
	check := Check{Name: name.Value, Kind: "status"}
	if slices.Contains(checkKinds, check.Name) {
		check.Kind = check.Name
	}
	err := readValue(check.Name, n, section(fields{
		"kind": text(&check.Kind), "files": list(&check.Files), "quick": flag(&check.Quick), "limit": duration(&check.Limit, time.Second),
		"run": func(n *yaml.Node) error {
			if n.Decode(&check.Run) != nil {
				return errors.New("write the program and its arguments as a list, such as [/usr/sbin/nhc, -t, 60]")
			}
			return nil
		},
	}))
	switch {
	case err != nil:
		return err
	case !metricName.MatchString(check.Name):
		return errorAt(name, "%.60q cannot name a check: use up to 40 letters, digits, - and _", check.Name)
	case len(check.Run) == 0:
		return errorAt(name, "%s has no program: add `run: [PROGRAM, ARGUMENT]`", check.Name)
	case !slices.Contains(checkKinds, check.Kind):
		return errorAt(name, "%.40q is not a kind of check: choose from %s", check.Kind, strings.Join(checkKinds, ", "))
	}
	h.Checks = append(h.Checks, check)
	return nil
}
