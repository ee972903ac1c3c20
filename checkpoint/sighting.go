package checkpoint

import (
	"context"
	"slices"
	"time"
)

// Sighting is a set of files that was seen at rest, without their content.
type Sighting struct {
	At    time.Time
	Files []Sighted
}

// Sighted is one file of a Sighting.
type Sighted struct {
	Path           string
	Size, Modified int64
}

// Same says whether two sightings are of the same files in the same state.
func (s Sighting) Same(other Sighting) bool { return slices.Equal(s.Files, other.Files) }

func sightingOf(set []found, at time.Time) Sighting {
	sighting := Sighting{At: at}
	for _, f := range set {
		if f.mode.IsRegular() && !f.appendOnly {
			sighting.Files = append(sighting.Files, Sighted{f.path, f.size, f.modified})
		}
	}
	return sighting
}

// Sight looks at the source without reading or validating it, and fails with ErrBusy unless it is at rest.
// Files that are as in the last sighting are not even opened.
func (s Series) Sight(ctx context.Context, source Source, last Sighting) (Sighting, error) {
	source.Validate = nil
	scanner, err := newScanner(source, s.Store.String())
	if err != nil {
		return last, err
	}
	now := time.Now()
	set, err := scanner.scanFinished()
	if err != nil {
		return last, err
	}
	sighting := sightingOf(set, now)
	if sighting.Same(last) {
		return last, nil
	}
	if _, err := scanner.capture(ctx, set, nil); err != nil {
		return last, err
	}
	return sighting, nil
}
