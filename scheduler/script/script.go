// Package script reads the #SBATCH lines of a job script as sbatch does, and
// the #REPRISE lines beside them.
package script

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/catalog"
)

// MaxSize is the largest script in bytes, which is also Slurm's default limit.
const MaxSize = 4 << 20

// Script is a job script and what its directives ask for.
// A string that the script does not set is empty.
type Script struct {
	Name      string
	Partition string // it may list several, with commas
	Account   string
	Output    string // a file name pattern, such as slurm-%j.out
	Error     string
	Chdir     string
	Append    bool // --open-mode=append
	Requeue   bool // true unless --no-requeue

	Tasks        int // at least 1
	TasksPerNode int // 0 unless set
	CPUsPerTask  int // at least 1
	Array        string
	FirstTask    int // the first index that Array names
	// Needs takes the low end of a range of nodes. Its Nodes is at least 1.
	Needs catalog.Needs

	Options []Directive // every #SBATCH option in order, by its full long name
	Reprise []Directive
	Text    []byte // the script without a BOM or CRLF, ready to run
}

// Directive is one option on an #SBATCH or #REPRISE line.
type Directive struct {
	Line  int
	Name  string // without dashes
	Value string
}

// Has reports whether an #SBATCH line gives the option with this long name.
func (s Script) Has(name string) bool {
	return slices.ContainsFunc(s.Options, func(o Directive) bool { return o.Name == name })
}

// Parse reads a script. It refuses an option that sbatch does not have, and a
// wrong value for any option that Script reports.
func Parse(text []byte) (Script, error) {
	text, err := clean(text)
	if err != nil {
		return Script{}, err
	}
	switch {
	case !bytes.HasPrefix(text, []byte("#!")):
		return Script{}, errors.New("line 1: a job script must name its interpreter: start it with #!/bin/bash")
	case bytes.IndexByte(text, 0) >= 0:
		return Script{}, errors.New("the script holds a NUL byte: save it as plain UTF-8 text")
	}
	s := Script{Text: text, Requeue: true}
	if s.Reprise, err = repriseDirectives(text); err != nil {
		return Script{}, err
	}
	if s.Options, err = sbatchOptions(text); err != nil {
		return Script{}, err
	}
	if err := s.applyOptions(); err != nil {
		return Script{}, err
	}
	return s, nil
}

// Directives reads only the #REPRISE lines, so it suits a script that any
// version of Slurm accepted. After an error the owner's wishes are unknown:
// the line in question may forbid spending.
func Directives(text []byte) ([]Directive, error) {
	text, err := clean(text)
	if err != nil {
		return nil, err
	}
	return repriseDirectives(text)
}

func clean(text []byte) ([]byte, error) {
	if len(text) > MaxSize {
		return nil, fmt.Errorf("the script is larger than %d MiB: move its data to a file of its own", MaxSize>>20)
	}
	lineEnd := "\r\n"
	if !bytes.Contains(text, []byte("\n")) {
		lineEnd = "\r" // elsewhere a lone CR is the script's own text
	}
	return bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\ufeff")), []byte(lineEnd), []byte("\n")), nil
}
