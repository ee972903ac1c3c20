package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/limits"
)

func planCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan --size VM",
		Short: "Show how many nodes of a size can start, and which limit binds",
		Long:  "Show each limit on a size, and the lowest. A flag replaces the site file's limit of that kind.",
		Example: "  reprise plan --size Standard_HB368rs_v5 --regional-quota 3680 --family-quota 2208 --max-count 8 --capacity 5\n" +
			"  reprise plan --size spot-hbv3-120 --live",
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	name := flags.String("size", "", "`name` of a VM size, which means paygo, or of a partition")
	live := flags.Bool("live", false, "also read what is free from the CycleCloud and Azure of the site file")
	kinds := []catalog.LimitKind{catalog.RegionalQuota, catalog.FamilyQuota, catalog.MaxCount, catalog.MaxCoreCount, catalog.Capacity}
	for i, usage := range []string{
		"free `vCPUs` in the region (for spot, in its own quota)", "free `vCPUs` in the size's family",
		"the node array's MaxCount, in `nodes`", "the node array's MaxCoreCount, in `vCPUs`", "`nodes` that the cloud has",
	} {
		flags.Int(string(kinds[i]), 0, usage)
	}
	return reporting(cmd, func(cmd *cobra.Command, _ []string) (none limits.Plan, err error) {
		site, err := s.site()
		if err != nil {
			return none, err
		}
		p, err := plannedPartition(site, *name)
		if err != nil {
			return none, err
		}
		known := site.Limits(p, func(string) int { return 0 })
		var capacity *catalog.Limit
		for _, kind := range kinds {
			value, _ := flags.GetInt(string(kind)) // it is defined above
			switch limit := p.Size.Limit(kind, value, "flag"); {
			case !flags.Changed(string(kind)):
			case value < 0:
				return none, usagef("--%s is %d: give 0 or more", kind, value)
			case kind == catalog.Capacity:
				capacity = &limit
			default:
				known = append(slices.DeleteFunc(known, func(l catalog.Limit) bool { return l.Kind == kind }), limit)
			}
		}
		if *live {
			if site.Quotas.CycleCloud.URL == "" && site.Quotas.Azure.URL == "" {
				return none, usagef("--live has nowhere to ask: add limits.cyclecloud or limits.azure to the site file")
			}
			free, err := limits.Read(cmd.Context(), site)
			if err != nil {
				return none, err
			}
			known = append(known, free[p.Name]...)
		}
		if len(known) == 0 {
			return none, usagef("no limit on %s is known: give one, such as --regional-quota 3680, or add `limits` to the site file", p.Size.VM)
		}
		return limits.NewPlan(p.Size, known, capacity), nil
	}, showPlan)
}

func plannedPartition(site *catalog.Site, name string) (catalog.Partition, error) {
	if name == "" {
		return catalog.Partition{}, usagef("name a size, such as --size Standard_HB120rs_v3")
	}
	if p, err := site.Partition(name); err == nil {
		return p, nil
	}
	sizes, err := site.Sizes(name)
	if err != nil {
		return catalog.Partition{}, usageError{err}
	} else if len(sizes) > 1 {
		return catalog.Partition{}, usagef("%q has several sizes: name one, such as %s", name, sizes[0].Name)
	}
	if p, ok := site.PartitionOf(sizes[0], catalog.Paygo); ok {
		return p, nil
	}
	return catalog.Partition{Tier: catalog.Paygo, Size: sizes[0]}, nil
}

func showPlan(w io.Writer, plan limits.Plan) {
	fmt.Fprintf(w, "%s has %d vCPUs.\n\n", inert(plan.VM), plan.VCPUs)
	table := newTable(w, "LIMIT", "VALUE", "NODES", "FROM")
	for _, limit := range plan.Limits {
		unit := "nodes"
		if limit.Kind.InVCPUs() {
			unit = "vCPUs"
		}
		row(table, limit.Kind, fmt.Sprint(limit.Value, " ", unit), limit.Nodes, limit.Source)
	}
	_ = table.Flush()
	fmt.Fprintf(w, "\nThe ceiling is %d. %d can start, limited by %s; the rest wait.\n", plan.Ceiling, plan.Nodes, plan.LimitedBy)
}
