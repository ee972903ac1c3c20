package main

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/health"
)

func checkRunCommand(s *settings) *cobra.Command {
	var self thisNode
	var verdict health.Verdict
	cmd := &cobra.Command{
		Use:   "run [NODE...]",
		Short: "Check this machine, or have the service check idle nodes",
		Long: "With no node named, check this machine; that needs no service and drains nothing.\n" +
			"With nodes or --all, the service keeps jobs off them, wakes their agents, and drains those that fail.",
		Example:  "  reprise check run --size hbv3 --full\n  reprise check run --all --full",
		PostRunE: passing(&verdict),
	}
	self.addFlags(cmd)
	all := cmd.Flags().Bool("all", false, "check every idle node")
	full := cmd.Flags().Bool("full", false, "add LINPACK, STREAM, perftest and the site's longer checks")
	return reporting(cmd, func(cmd *cobra.Command, nodes []string) (any, error) {
		if *all && len(nodes) > 0 {
			return nil, usagef("name nodes or give --all, not both")
		}
		if *all || len(nodes) > 0 {
			run, err := s.checkNodes(cmd, api.CheckRequest{Nodes: nodes, Full: *full})
			verdict = run.Verdict
			return run, err
		}
		node, err := self.probe(s)
		if err != nil {
			return nil, err
		}
		suite := health.Quick
		if *full {
			suite = health.Full
		}
		report := node.Alone(cmd.Context(), suite)
		verdict = report.Verdict
		return report, nil
	}, func(w io.Writer, result any) {
		switch result := result.(type) {
		case health.Report:
			showReport(w, result)
		case api.CheckRun:
			table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
			for _, report := range result.Nodes {
				resultRow(table, report.Result, report.Node)
			}
			_ = table.Flush()
		}
	})
}

func (s *settings) checkNodes(cmd *cobra.Command, request api.CheckRequest) (api.CheckRun, error) {
	client, err := s.client()
	if err != nil {
		return api.CheckRun{}, err
	}
	run, err := client.StartChecks(cmd.Context(), request)
	for shown := 0; err == nil && !run.Done; {
		if run.Rounds > shown {
			shown = run.Rounds
			fmt.Fprintf(cmd.ErrOrStderr(), "round %d of at most %d\n", shown, health.MostRounds)
		}
		time.Sleep(250 * time.Millisecond)
		if run, err = client.CheckRun(cmd.Context(), run.ID); err != nil {
			err = fmt.Errorf("%w; the checks go on, and `reprise check results` will show them", err)
		}
	}
	return run, err
}

func checkResultsCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use: "results [NODE]", Short: "List the stored results of checks, by node, period and metric",
		Example: "  reprise check results hpc-7 --metric ib_write_bw --since 720h", Args: cobra.MaximumNArgs(1),
	}
	metric := cmd.Flags().String("metric", "", "only this `metric`, such as hpl or ib_read_lat")
	since := durationFlag(cmd, "since", 7*24*time.Hour, "how long ago the period begins")
	until := durationFlag(cmd, "until", 0, "how long ago it ends")
	return calling(s, cmd, func(ctx context.Context, client *api.Client, args []string) ([]api.HealthResult, error) {
		query := api.HealthQuery{Metric: health.Metric(*metric), From: time.Now().Add(-*since)}
		if *until > 0 {
			query.Until = time.Now().Add(-*until)
		}
		if len(args) > 0 {
			query.Node = args[0]
		}
		return client.HealthResults(ctx, query)
	}, func(w io.Writer, results []api.HealthResult) {
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		row(table, "TIME", "NODE", "VERDICT", "METRIC", "VALUE", "REASON")
		for _, r := range results {
			resultRow(table, r.Result, r.Time.Local().Format(time.DateTime), r.Node)
		}
		_ = table.Flush()
	})
}
