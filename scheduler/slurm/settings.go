package slurm

import (
	"context"
	"strings"
	"sync"
	"time"
)

// settings is slurmctld's configuration by lower-case name. A setting that can
// be repeated, such as Prolog[0] and Prolog[1], has several values.
type settings map[string][]string

func (s settings) get(name string) string { return strings.Join(s[strings.ToLower(name)], ",") }

// has reports whether the setting mentions word, in any letter case.
func (s settings) has(name, word string) bool {
	return strings.Contains(strings.ToLower(s.get(name)), word)
}

func (s settings) accounting() bool { return s.has("AccountingStorageType", "slurmdbd") }

func parseSettings(text string) settings {
	s := settings{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(line, "=")
		name, _, _ = strings.Cut(strings.ToLower(strings.TrimSpace(name)), "[")
		if value = optional(strings.TrimSpace(value)); value != "" {
			s[name] = append(s[name], value)
		}
	}
	return s
}

type settingsCache struct {
	sync.Mutex
	values settings
	read   time.Time
}

// currentSettings is at most a minute old.
func (c *Cluster) currentSettings(ctx context.Context) (settings, error) {
	c.settings.Lock()
	values, age := c.settings.values, time.Since(c.settings.read)
	c.settings.Unlock()
	if age < time.Minute {
		return values, nil
	}
	return c.readSettings(ctx)
}

func (c *Cluster) readSettings(ctx context.Context) (settings, error) {
	out, err := c.run(ctx, "scontrol", "show", "config")
	if err != nil {
		return nil, err
	}
	c.settings.Lock()
	defer c.settings.Unlock()
	c.settings.values, c.settings.read = parseSettings(out), time.Now()
	return c.settings.values, nil
}
