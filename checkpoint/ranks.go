package checkpoint

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var rankName = regexp.MustCompile(`^processor(?:\d+|s\d+(?:_\d+-\d+)?)$`)

// place is where a path lies in OpenFOAM's layout: CASE/processorN/TIME/REST.
type place struct{ caseDir, rank, time, rest string }

func placeOf(path string) (place, bool) {
	if !strings.Contains(path, "processor") {
		return place{}, false
	}
	names := strings.Split(path, "/")
	for i, name := range names[:len(names)-1] {
		if time := names[i+1]; rankName.MatchString(name) && strings.ContainsAny(time[:1], "-0123456789") {
			_, err := strconv.ParseFloat(time, 64)
			return place{strings.Join(names[:i], "/"), name, time, strings.Join(names[i+2:], "/")}, err == nil
		}
	}
	return place{}, false
}

// timeStep is what the ranks of one case have written for one time.
type timeStep struct {
	name  string
	value float64
	files []found
	// fields has, for each rank, the names that every rank must write.
	fields map[string][]string
}

// selection is a source's files, less the times that some rank has not finished.
type selection struct {
	set []found
	// time is the newest finished one, and unfinished those left out.
	time       string
	unfinished []string
}

// choose scans the source.
func (s *scanner) choose() (selection, error) {
	set, err := s.scan()
	if err != nil {
		return selection{}, err
	}
	var chosen selection
	cases := timeSteps(set)
	for _, caseDir := range slices.Sorted(maps.Keys(cases)) {
		steps := cases[caseDir]
		finished, err := s.countFinished(caseDir, steps)
		if err != nil {
			return chosen, err
		}
		if finished > 0 {
			chosen.time = steps[finished-1].name
		}
		for _, step := range steps[finished:] {
			chosen.unfinished = append(chosen.unfinished, filepath.Join(caseDir, "processor*", step.name))
			set = slices.DeleteFunc(set, func(f found) bool {
				at, ok := placeOf(f.path)
				return ok && at.caseDir == caseDir && at.time == step.name
			})
		}
	}
	chosen.set = set
	return chosen, nil
}

// timeSteps returns each case's times in order.
func timeSteps(set []found) map[string][]*timeStep {
	cases, steps := map[string][]*timeStep{}, map[place]*timeStep{}
	for _, f := range set {
		at, ok := placeOf(f.path)
		if !ok {
			continue
		}
		key := place{caseDir: at.caseDir, time: at.time}
		if steps[key] == nil {
			value, _ := strconv.ParseFloat(at.time, 64) // placeOf has checked it
			steps[key] = &timeStep{name: at.time, value: value, fields: map[string][]string{}}
			cases[at.caseDir] = append(cases[at.caseDir], steps[key])
		}
		if step := steps[key]; f.mode.IsRegular() {
			// Only ranks that hold particles write those, and only some write the shared properties.
			rest := "/" + at.rest
			if !strings.Contains(rest, "/lagrangian/") && (!strings.Contains(rest, "/uniform/") || rest == "/uniform/time") {
				step.fields[at.rank] = append(step.fields[at.rank], strings.TrimSuffix(at.rest, ".gz"))
			}
			step.files = append(step.files, f)
		}
	}
	for _, steps := range cases {
		slices.SortFunc(steps, func(a, b *timeStep) int { return cmp.Compare(a.value, b.value) })
	}
	return cases
}

// countFinished returns how many of a case's times lead up to the newest that every rank has finished.
func (s *scanner) countFinished(caseDir string, steps []*timeStep) (int, error) {
	if s.Final {
		return len(steps), nil
	}
	beside, err := os.ReadDir(filepath.Join(s.Dir, caseDir))
	if err != nil {
		return 0, vanished(err, caseDir)
	}
	// Ranks that the patterns do not reach are another node's, or another step's.
	globs := s.globs
	for name := range strings.FieldsFuncSeq(caseDir, func(r rune) bool { return r == '/' }) {
		globs = enter(globs, name)
	}
	ranks := len(slices.DeleteFunc(beside, func(e os.DirEntry) bool {
		return !e.IsDir() || !rankName.MatchString(e.Name()) || len(enter(globs, e.Name())) == 0
	}))
	movedOn := false
	for i, step := range slices.Backward(steps) {
		if len(step.fields) < ranks {
			continue
		}
		if movedOn || step.even() && (i == 0 || step.covers(steps[i-1])) {
			if err := s.closed(step.files); !errors.Is(err, ErrBusy) {
				return i + 1, err
			}
		}
		movedOn = true // every rank has begun this time, so has finished those before
	}
	return 0, nil
}

// even says whether all ranks have written the same fields.
func (t *timeStep) even() bool {
	var first []string
	for _, fields := range t.fields {
		if first != nil && !slices.Equal(first, fields) {
			return false
		}
		first = fields
	}
	return true
}

// covers says whether each rank has written all that it wrote for an earlier time.
func (t *timeStep) covers(earlier *timeStep) bool {
	for rank, fields := range earlier.fields {
		if slices.ContainsFunc(fields, func(field string) bool { return !slices.Contains(t.fields[rank], field) }) {
			return false
		}
	}
	return true
}

func (s *scanner) closed(files []found) error {
	opener := newOpener(s.Dir)
	for _, f := range files {
		if err := opener.probe(f); err != nil && !f.appendOnly {
			return err
		}
	}
	return nil
}
