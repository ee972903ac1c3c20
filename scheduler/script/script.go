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
	ArrayTasks   int // how many tasks Array names, or 0
	ArrayLimit   int // how many of them may run at once, or 0
	// Needs takes the low end of a range of nodes. Its Nodes is at least 1.
	Needs catalog.Needs

	Options []Directive // every #SBATCH option in order, by its full long name
	Reprise []Directive
	Text    []byte // the script without a BOM or CRLF, ready to run
}

// Directive is one option on an #SBATCH or #REPRISE line or, with no Line, from outside the script.
type Directive struct {
	Line  int    `json:"-"`
	Name  string `json:"name"` // without dashes
	Value string `json:"value,omitempty"`
}

// Fault is what is wrong with a line.
type Fault struct {
	Line int
	Err  error
}

func (f Fault) Error() string {
	if f.Line == 0 {
		return f.Err.Error()
	}
	return fmt.Sprintf("line %d: %v", f.Line, f.Err)
}

func faultAt(line int, format string, args ...any) error {
	return Fault{line, fmt.Errorf(format, args...)}
}

// Option gives the directive with this long name that counts, which is the last.
func (s Script) Option(name string) (Directive, bool) {
	for _, o := range slices.Backward(s.Options) {
		if o.Name == name {
			return o, true
		}
	}
	return Directive{}, false
}

// Has reports whether an #SBATCH line gives the option with this long name.
func (s Script) Has(name string) bool {
	return slices.ContainsFunc(s.Options, func(o Directive) bool { return o.Name == name })
}

// Parse reads a script. It refuses an option that sbatch does not have, and a
// wrong value for any option that Script reports. Overrides are sbatch options
// from outside the script, which win over its own.
func Parse(text []byte, overrides ...Directive) (Script, error) {
	text, err := clean(text)
	if err != nil {
		return Script{}, err
	}
	switch {
	case !bytes.HasPrefix(text, []byte("#!")):
		return Script{}, faultAt(1, "a job script must name its interpreter: start it with #!/bin/bash")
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
	s.Options = append(s.Options, overrides...)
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
