package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
	"github.com/reprise/reprise/local/drill"
)

func drillCommand(s *settings) *cobra.Command {
	var (
		d          drill.Drill
		evictAfter []string
		partition  string
		noRequeue  bool
		account    api.Job
	)
	cmd := &cobra.Command{
		Use:   "drill SCRIPT [-- ARG...]",
		Short: "Run a job script on this machine, and evict it",
		Long: "Run a job script in this folder on a small built-in cluster, as sbatch would, and take its nodes away on cue.\n" +
			"An eviction kills all its processes and deletes the node's $TMPDIR. The exit status is 0 if the job completes.",
		Example: "  reprise drill job.sbatch --evict-after 3s,3s --notice 5s",
		Args:    cobra.MinimumNArgs(1),
		PreRunE: func(*cobra.Command, []string) error {
			for _, text := range evictAfter {
				life, err := catalog.ParseDuration(text)
				if err != nil {
					return usagef("--evict-after: %v", err)
				}
				d.Faults.EvictAfter = append(d.Faults.EvictAfter, life)
			}
			return nil
		},
		PostRunE: func(*cobra.Command, []string) error {
			if account.State != charging.Completed {
				return exitStatus(1)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&evictAfter, "evict-after", nil, "how long each attempt that starts runs before its eviction, as `3s,3s`")
	flags.Var((*catalog.Duration)(&d.Faults.Notice), "notice", "warning that each eviction gives before the node goes")
	flags.IntSliceVar(&d.Faults.RefuseBoot, "refuse-boot", nil, "attempts whose node fails to boot, by number, as `1,3`")
	flags.IntSliceVar(&d.Faults.NoCapacity, "no-capacity", nil, "attempts that find their pool empty, by number, as `2`")
	flags.StringVar(&d.Store, "store", "", "folder or Blob `URL` for the checkpoints (default: one that goes with the drill)")
	flags.StringVarP(&partition, "partition", "p", "", "partition to use in place of the script's")
	flags.BoolVar(&noRequeue, "no-requeue", false, "submit as with sbatch --no-requeue")
	flags.StringVar(&d.Portal, "portal", "", "show the job in the portal, on any free port or at this `address`, until Ctrl-C")
	flags.Lookup("portal").NoOptDefVal = "127.0.0.1:0"
	return reporting(cmd, func(cmd *cobra.Command, args []string) (_ api.Job, err error) {
		slog.SetLogLoggerLevel(slog.LevelWarn)
		if d.Site, err = s.site(); err != nil {
			return account, err
		}
		if d.Script, err = drill.Load(d.Site, args[0], partition, noRequeue); err != nil {
			return account, err
		}
		d.Args, d.Live = args[1:], cmd.ErrOrStderr()
		account, err = d.Run(cmd.Context())
		return account, err
	}, showJob)
}
