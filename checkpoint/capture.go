package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"github.com/reprise/reprise/checkpoint/internal/disk"
)

const (
	// maxHeld is how many changed files a capture holds open.
	maxHeld = 256
	// maxCopied is how many bytes of small files a capture holds in memory.
	maxCopied = 16 << 20
)

// held is a file as it was at one moment: copied, or else open.
type held struct {
	*found
	file    disk.File
	content []byte
	// settled: the file is too old for another write to leave its times as they are.
	settled bool
}

// capture is a set of files as they all were at one moment, when none was open for writing.
type capture struct {
	set   []found
	held  []held
	taken time.Time
}

func (c *capture) release() {
	for _, h := range c.held {
		h.file.Close()
	}
}

// capture takes hold of the changed files of a set, then checks that the whole set was at rest.
// The moment is that at which the last file is taken, so that file is free to change afterwards:
// taking the most recently written one last lets a program rewrite it as often as it likes.
func (s *scanner) capture(ctx context.Context, set []found, changed []*found) (_ *capture, err error) {
	c := &capture{set: set, taken: time.Now()}
	defer func() {
		if err != nil {
			c.release()
		}
	}()
	if s.Validate != nil {
		if err := s.Validate(ctx); err != nil {
			return nil, busy("%v", err)
		}
	}
	slices.SortFunc(changed, func(a, b *found) int { return cmp.Compare(a.rank(), b.rank()) })
	opener, room, free := newOpener(s.Dir), int64(maxCopied), ""
	for _, f := range changed {
		before, now := f.version, time.Now()
		file, content, err := opener.open(f, func(size int64) []byte {
			if f.appendOnly || f.sparse || size > room {
				return nil
			}
			room -= size
			return make([]byte, size)
		})
		if err != nil {
			return nil, err
		}
		if c.held = append(c.held, held{f, file, content, f.settled(now)}); !f.appendOnly {
			c.taken, free = now, f.path
		}
		if s.Validate != nil && !f.appendOnly && !before.same(f.version) {
			return nil, busy("%q changed while it was validated", f.path)
		}
	}
	if !opener.leases { // only a second look tells that a writer came and went
		opener.written()
		free = ""
	}
	if len(changed) > 0 || s.Validate != nil { // or else the probes below show that the scan still holds
		if err := s.confirm(set, free); err != nil {
			return nil, err
		}
	}
	if err := s.complete(set); err != nil {
		return nil, err
	}
	taken := map[string]bool{}
	for _, f := range changed {
		taken[f.path] = true
	}
	return c, inParallel(ctx, len(set), func(i int) error {
		if f := set[i]; f.mode.IsRegular() && !taken[f.path] && (!f.appendOnly || len(changed) > 0) {
			return opener.probe(f)
		}
		return nil
	})
}

// rank orders files by how likely they are to change next. Logs come after the moment itself,
// so that none is shorter than the program's state says.
func (f *found) rank() int64 {
	if f.appendOnly {
		return math.MaxInt64
	}
	return f.changed
}

// confirm checks that a second scan finds the same set, but for one file that is free to differ.
func (s *scanner) confirm(set []found, free string) error {
	chosen, err := s.choose()
	if err != nil {
		return err
	}
	again := chosen.set
	for i, f := range again {
		if i >= len(set) || f.path != set[i].path {
			return busy("files came or went beside %q", f.path)
		}
		if !f.mode.IsDir() && !f.appendOnly && f.path != free && !f.same(set[i].version) {
			return changedError(f.path)
		}
	}
	if len(again) < len(set) {
		return busy("%q went away", set[len(again)].path)
	}
	return nil
}

// complete applies the source's own tests of a finished set: its marker and its quiet time.
func (s *scanner) complete(set []found) error {
	var newest, marker found
	for _, f := range set {
		if f.path == s.Ready {
			marker = f
		}
		if f.mode.IsRegular() && !f.appendOnly && f.modified > newest.modified {
			newest = f
		}
	}
	switch age := time.Since(time.Unix(0, newest.modified)); {
	case s.Ready != "" && marker.path == "":
		return busy("the marker %q is not there", s.Ready)
	case s.Ready != "" && newest.modified > marker.modified:
		return busy("%q is newer than the marker %q", newest.path, s.Ready)
	case age.Abs() < s.Quiet:
		return busy("%q was written less than %s ago", newest.path, s.Quiet)
	}
	return nil
}

// shrank turns the error of reading past a file's new end into ErrBusy.
func shrank(err error, name string) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return changedError(name)
	}
	return vanished(err, name)
}
