package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/validate"
)

func validateCommand(s *settings) *cobra.Command {
	var report validate.Report
	cmd := &cobra.Command{
		Use: "validate PLAN", Short: "Test a cluster against its targets, with faults, and write the evidence",
		Long: `Run a representative job on nodes that are set aside, with a failed job, an eviction and a failed boot,
and write the evidence as HTML and JSON. It exits 1 if any of it failed or is missing. A plan is YAML:

  script: job.sbatch
  reservation: validate    # a Slurm reservation, for you alone
  partition: validate      # made of reserved nodes alone
  check: grep -q 'Total wall time' slurm-$JOB_ID.out
  targets: {nodes: 4, end_to_end: 1h, recovery: 15m, lost_work: 10m, deadline: 2h, cost: 20}`,
		Example: "  reprise validate plan.yaml --out evidence", Args: cobra.ExactArgs(1),
		PostRunE: func(*cobra.Command, []string) error {
			if report.Verdict != "ok" {
				return exitStatus(1)
			}
			return nil
		},
	}
	out := cmd.Flags().String("out", "", "`folder` for evidence.html and evidence.json (default: evidence-DATE-TIME)")
	return reporting(cmd, func(cmd *cobra.Command, args []string) (validate.Report, error) {
		plan, err := validate.Load(args[0])
		if err != nil {
			return report, err
		}
		site, err := s.site()
		if err != nil {
			return report, err
		}
		client, err := s.client()
		if err != nil {
			return report, err
		}
		if *out == "" {
			*out = time.Now().Format("evidence-20060102-150405")
		}
		// Hours of trials must not end in a folder that cannot be made.
		if err := os.MkdirAll(*out, 0o755); err != nil {
			return report, fmt.Errorf("%w: choose another --out", err)
		}
		if report, err = plan.Run(cmd.Context(), site, client, cmd.ErrOrStderr()); err != nil {
			if !cmd.Flags().Changed("out") {
				_ = os.Remove(*out) // only if it is empty
			}
			return report, err
		}
		return report, report.Write(*out)
	}, func(w io.Writer, report validate.Report) {
		for _, c := range report.Criteria {
			fmt.Fprintf(w, "%s: %s\n", c.Name, paint(w, c.Status))
			for _, e := range c.Evidence {
				text := e.What
				if e.Measured != "" {
					text += ": " + e.Measured
				}
				if e.Status == validate.Failed && e.Target != "" {
					text += ", and should be " + e.Target
				}
				if e.Status != validate.Passed && e.Note != "" {
					text += " (" + e.Note + ")"
				}
				fmt.Fprintf(w, "  %s%*s  %s\n", paint(w, e.Status), 7-len(e.Status), "", inert(text))
			}
		}
		fmt.Fprintf(w, "\nThe verdict is %s. The evidence is in %s.\n", report.Verdict, filepath.Join(*out, "evidence.html"))
	})
}
