package script

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

func (d Directive) setsMemory() bool { return d.Name == "mem" || strings.HasPrefix(d.Name, "mem-per-") }

// replaces reports whether an override does away with an earlier option.
func (d Directive) replaces(earlier Directive) bool {
	return d.Name == earlier.Name || d.setsMemory() && earlier.setsMemory()
}

// Argument is the directive as one word of a command line.
func (d Directive) Argument() string {
	if o, _ := longOption(d.Name); d.Value == "" && !o.required {
		return "--" + d.Name
	}
	return "--" + d.Name + "=" + d.Value
}

// Merge lays later options over earlier ones.
func Merge(earlier, later []Directive) []Directive {
	merged := slices.Clone(earlier)
	for _, d := range later {
		merged = append(slices.DeleteFunc(merged, d.replaces), d)
	}
	return merged
}

// Flag is an option of sbatch.
type Flag struct {
	Name, Letter string
	NeedsValue   bool
}

// Flags lists the options of sbatch.
func Flags() (flags []Flag) {
	for _, o := range options {
		flags = append(flags, Flag{o.name, o.letter, o.required})
	}
	return flags
}

// variables are those of sbatch that bear on what a job needs or where it runs.
var variables = []struct{ suffix, option string }{
	{"ACCOUNT", "account"}, {"ARRAY_INX", "array"}, {"ERROR", "error"}, {"GPUS", "gpus"}, {"GPUS_PER_NODE", "gpus-per-node"},
	{"GPUS_PER_TASK", "gpus-per-task"}, {"GRES", "gres"}, {"JOB_NAME", "job-name"}, {"MEM_PER_CPU", "mem-per-cpu"},
	{"MEM_PER_GPU", "mem-per-gpu"}, {"MEM_PER_NODE", "mem"}, {"OPEN_MODE", "open-mode"}, {"OUTPUT", "output"},
	{"PARTITION", "partition"}, {"TIMELIMIT", "time"}, {"CLUSTERS", "clusters"},
}

// FromEnvironment gives the options that SBATCH_ variables set. They win over a script's, and lose to the command line's.
func FromEnvironment(getenv func(string) string) (set []Directive) {
	for _, v := range variables {
		if value := getenv("SBATCH_" + v.suffix); value != "" {
			set = append(set, Directive{Name: v.option, Value: value})
		}
	}
	return set
}

var quoting = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// Amend writes options into a script, after its own so that they win.
func Amend(text []byte, sbatch, reprise []Directive) ([]byte, error) {
	text, err := clean(text)
	if err != nil || len(sbatch)+len(reprise) == 0 {
		return text, err
	}
	var added bytes.Buffer
	for i, d := range slices.Concat(sbatch, reprise) {
		if strings.ContainsAny(d.Value, "\r\n\x00") {
			return nil, fmt.Errorf("the value of --%s spans lines: give it on one", d.Name)
		}
		if strings.ContainsAny(d.Value, spaces+`#"'\`) {
			d.Value = `"` + quoting.Replace(d.Value) + `"`
		}
		mark := "#SBATCH"
		if i >= len(sbatch) {
			mark = "#REPRISE"
		}
		fmt.Fprintln(&added, mark, d.Argument())
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	at, end := 0, 0
	for l := range lines(text) {
		if l.late {
			break
		}
		end += len(l.text) + 1
		if _, ours := cutReprise(l.text); ours || l.number == 1 || strings.HasPrefix(l.text, "#SBATCH") {
			at = end
		}
	}
	return slices.Concat(text[:at], added.Bytes(), text[at:]), nil
}
