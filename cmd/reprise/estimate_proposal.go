package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
)

// proposing holds the flags that turn an estimate into the cost of a funding proposal.
type proposing struct {
	jobs, gib, months int
	file              string
	storagePrice      string
}

func (p *proposing) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVar(&p.jobs, "jobs", 1, "cost a proposal for this `number` of such jobs")
	flags.StringVar(&p.file, "proposal", "", "cost a proposal from a CSV `file` with the columns partition, nodes, time, jobs and checkpoint-every")
	flags.IntVar(&p.gib, "storage-gib", 0, "add storage of this `size` to the proposal")
	flags.IntVar(&p.months, "months", 12, "the `number` of months for which the storage is kept")
	flags.StringVar(&p.storagePrice, "storage-price", "", "the `price` of a GiB for a month (default: the site file's)")
	cmd.MarkFlagsMutuallyExclusive("proposal", "partition")
}

// cost takes its jobs from the file or, with none, from the plan.
func (p *proposing) cost(site *catalog.Site, plan charging.Plan, risk charging.Risk) (*charging.Proposal, error) {
	proposal, price := new(charging.Proposal), site.Charging.Storage
	if p.storagePrice != "" {
		if price, _ = catalog.ParseMoney(p.storagePrice); price <= 0 {
			return nil, usagef("--storage-price: %.40q is not a price: write it like 0.02", p.storagePrice)
		}
	}
	switch {
	case p.jobs < 1 || p.months < 1 || p.gib < 0:
		return nil, usagef("give --jobs and --months from 1, and --storage-gib from 0")
	case p.gib > 0 && price == 0:
		return nil, usagef("storage has no price: give --storage-price, or charging.storage_price in the site file")
	case !proposal.Store(p.gib, p.months, site.Charging.Gross(price)):
		return nil, errors.New("the storage costs too much to be real: check --storage-gib and --months")
	case p.file == "" && !proposal.Add(site, plan, risk, p.jobs):
		return nil, charging.ErrNoForecast
	case p.file == "":
		return proposal, nil
	}
	file, err := os.Open(p.file)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := proposal.AddCSV(file, site, risk, time.Now()); err != nil {
		return nil, fmt.Errorf("%s: %w", p.file, err)
	}
	return proposal, nil
}

func showForecasts(w io.Writer, e estimated) {
	saves := "keeps no checkpoints"
	if e.Assumes.SaveEvery > 0 {
		saves = "saves every " + span(&e.Assumes.SaveEvery)
	}
	fmt.Fprintf(w, "If a spot node lasts %s on average, and a job %s:\n", span(&e.Assumes.NodeLife), saves)
	if len(e.Options) > 0 {
		table := newTable(w, "OPTION", "PARTITION", "UNBROKEN", "EVICTIONS", "EXPECTED", "PROJECT PAYS", "TAKES")
		for _, f := range e.Options {
			if f.Hopeless {
				row(table, f.Role, f.Partition, f.Base, "", "", "", "for ever")
			} else {
				row(table, f.Role, f.Partition, f.Base, f.Evictions, f.Expected, f.ProjectCost, span(&f.Elapsed))
			}
		}
		table.Flush()
	}
	if p := e.Proposal; p != nil {
		fmt.Fprintf(w, "\nCompute  %s %s for %d jobs (%s on paygo)\n", p.Compute, e.Currency, p.Jobs, p.OnPaygo)
		fmt.Fprintf(w, "Storage  %s %s\nTotal    %s %[2]s\n", p.Storage, e.Currency, p.Total)
	}
}
