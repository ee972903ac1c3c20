package main

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reprise/reprise/requeue"
	"github.com/reprise/reprise/scheduler/script"
	"github.com/reprise/reprise/submit"
)

// jobFlags collects the sbatch and #REPRISE options on a command line.
type jobFlags struct {
	flags           *pflag.FlagSet
	sbatch, reprise []script.Directive
	// late is the first option that came after an argument.
	late string
}

// bare stands for the value of an option that is given without one.
const bare = "true"

var commonOptions = map[string]string{
	"partition": "partition `name`", "account": "`project` to charge", "time": "time `limit`, as 1:30:00", "nodes": "`count` or range of nodes",
}

func addJobFlags(cmd *cobra.Command) *jobFlags {
	j := &jobFlags{flags: cmd.Flags()}
	for _, option := range script.Flags() {
		// These make no job, and only submit can wrap a command.
		if slices.Contains([]string{"help", "usage", "version", "wrap", "test-only"}, option.Name) {
			continue
		}
		flag := j.flags.VarPF(jobFlag{j, &j.sbatch, option.Name, option.NeedsValue}, option.Name, option.Letter, commonOptions[option.Name])
		if flag.Hidden = flag.Usage == ""; !option.NeedsValue {
			flag.NoOptDefVal = bare
		}
	}
	for _, option := range requeue.OptionHelp {
		j.flags.Var(jobFlag{j, &j.reprise, option.Name, true}, option.Name, option.Value)
	}
	j.flags.Lookup("restartable").NoOptDefVal = bare
	return j
}

type jobFlag struct {
	all        *jobFlags
	into       *[]script.Directive
	name       string
	needsValue bool
}

func (f jobFlag) Set(value string) error {
	if value == bare && !f.needsValue {
		value = ""
	}
	if f.all.late == "" && f.all.flags.NArg() > 0 {
		f.all.late = f.name
	}
	*f.into = append(*f.into, script.Directive{Name: f.name, Value: value})
	return nil
}

func (jobFlag) String() string { return "" }
func (jobFlag) Type() string   { return "value" }

func (j *jobFlags) over(s submit.Submission, arguments []string) submit.Submission {
	return s.With(j.sbatch, j.reprise, arguments)
}
