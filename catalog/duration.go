package catalog

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// Duration is a time.Duration that users may write in Go's form or Slurm's.
// It serves as a flag value and as a field of the site file.
type Duration time.Duration

var slurmDuration = regexp.MustCompile(`^(?:(\d{1,4})-)?(\d{1,6})(?::(\d{1,6}))?(?::(\d{1,6}))?$`)

// ParseDuration reads Go's form (90m) or Slurm's (1:30:00, 2-12, or bare minutes).
func ParseDuration(text string) (time.Duration, error) {
	if d, err := time.ParseDuration(text); err == nil && d >= 0 {
		return d, nil
	}
	match := slurmDuration.FindStringSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("%.40q is not a duration: write it like 90m or 1:30:00", text)
	}
	units := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	if match[1] == "" && match[4] == "" {
		units = []time.Duration{0, time.Minute, time.Second, 0}
	}
	var total time.Duration
	for i, field := range match[1:] {
		n, _ := strconv.Atoi(field) // an absent field is zero
		total += time.Duration(n) * units[i]
	}
	return total, nil
}

func (d Duration) String() string { return time.Duration(d).String() }

// Set implements flag.Value.
func (d *Duration) Set(text string) error {
	parsed, err := ParseDuration(text)
	*d = Duration(parsed)
	return err
}

// Type names the value in help text.
func (Duration) Type() string { return "duration" }

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error { return d.Set(string(text)) }
