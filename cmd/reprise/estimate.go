package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
)

// estimated has an attempt and its options, a proposal, or both.
type estimated struct {
	*charging.Estimate
	Currency string              `json:"currency"`
	Assumes  charging.Risk       `json:"assumes"`
	Options  []charging.Forecast `json:"options,omitempty"`
	Proposal *charging.Proposal  `json:"proposal,omitempty"`
}

func estimateCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "estimate --partition NAME --time DURATION",
		Short: "Show what a job or a whole proposal would cost, and who would pay",
		Example: "  reprise estimate --partition spot-hbv3-120 --nodes 4 --time 12:00:00\n" +
			"  reprise estimate --partition spot-hbv3-120 --nodes 4 --time 12h --evicted-after 45m\n" +
			"  reprise estimate --partition spot-hc-44 --time 20h --checkpoint-every 15m --jobs 300 --storage-gib 2000 --storage-price 0.02",
		Args: cobra.NoArgs,
	}
	var runTime, evictedAfter catalog.Duration
	flags := cmd.Flags()
	name := flags.String("partition", "", "partition `name`, such as spot-hbv3-120")
	nodes := flags.Int("nodes", 1, "`number` of whole nodes")
	flags.Var(&runTime, "time", "how long the job runs, such as 90m or 1:30:00")
	flags.Var(&evictedAfter, "evicted-after", "price an attempt that loses a node after this long")
	risk := charging.Risk{NodeLife: catalog.Duration(24 * time.Hour)}
	flags.Var(&risk.NodeLife, "node-life", "the mean time for which a spot node lasts")
	flags.Var(&risk.SaveEvery, "checkpoint-every", "how often the job saves its work, if it does")
	var proposal proposing
	proposal.addFlags(cmd)

	return reporting(cmd, func(*cobra.Command, []string) (none estimated, err error) {
		switch {
		case proposal.file != "":
		case *name == "":
			return none, usagef("name a partition, such as --partition spot-hbv3-120")
		case runTime <= 0:
			return none, usagef("say how long the job runs, such as --time 90m")
		case *nodes < 1:
			return none, usagef("--nodes is %d: ask for 1 or more", *nodes)
		}
		site, err := s.site()
		if err != nil {
			return none, err
		}
		result := estimated{Currency: site.Currency, Assumes: risk}
		if proposal.file != "" {
			result.Proposal, err = proposal.cost(site, charging.Plan{}, risk)
			return result, err
		}
		partition, err := site.Partition(*name)
		if err != nil {
			return none, usageError{err}
		}
		plan := charging.Plan{Partition: partition, Nodes: *nodes, Start: time.Now(), Time: time.Duration(runTime)}
		if flags.Changed("evicted-after") {
			plan.LostAfter = new(time.Duration(evictedAfter))
		}
		attempt, err := plan.Estimate(site)
		if err != nil {
			return none, err
		}
		result.Estimate, result.Options = &attempt, plan.Compare(site, risk)
		if flags.Changed("jobs") || flags.Changed("storage-gib") {
			result.Proposal, err = proposal.cost(site, plan, risk)
		}
		return result, err
	}, func(w io.Writer, e estimated) {
		if e.Estimate != nil {
			showEstimate(w, *e.Estimate)
			fmt.Fprintln(w)
		}
		showForecasts(w, e)
	})
}

func showEstimate(w io.Writer, e charging.Estimate) {
	fmt.Fprintf(w, "Nodes    %d x %s (%s) at %s %s an hour each\n", e.Nodes, e.Partition, e.VM, e.Hourly, e.Currency)
	fmt.Fprintf(w, "Attempt  %s after %s\n", e.Outcome, time.Duration(e.Seconds)*time.Second)
	fmt.Fprintf(w, "Cost     %s %s\n", e.Cost, e.Currency)
	fmt.Fprintf(w, "Payer    %s\n\n%s\n", e.Payer, e.Reason)
	switch {
	case e.Indicative:
		fmt.Fprintln(w, "The price is only indicative. A site file (--site) can give the real one.")
	case e.BuiltIn:
		fmt.Fprintln(w, "The price is the built-in list price. A site file (--site) can give your own.")
	}
}
