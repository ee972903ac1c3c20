package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reprise/reprise/health"
	"github.com/reprise/reprise/health/probe"
)

func checkCommand(s *settings) *cobra.Command {
	return group("check", "Check nodes' CPUs, memory, disks, GPUs and RDMA links",
		checkRunCommand(s), checkJudgeCommand(s), checkGateCommand(s), checkMonitorCommand(s), checkResultsCommand(s))
}

// thisNode holds the flags that describe the machine that a command runs on.
type thisNode struct {
	name, size string
	memory     uint32
}

func (n *thisNode) addSize(cmd *cobra.Command) {
	cmd.Flags().StringVar(&n.size, "size", "", "the node's `type`, size or VM name, which sets what is expected of it")
}

func (n *thisNode) addFlags(cmd *cobra.Command) {
	n.addSize(cmd)
	cmd.Flags().StringVar(&n.name, "node", "", "this node's `name` in the scheduler (default: the short host name)")
	cmd.Flags().Uint32Var(&n.memory, "real-memory", 0, "the node's RealMemory, in `MiB` (default: 85% of its size's memory)")
}

func (n *thisNode) probe(s *settings) (probe.Node, error) {
	site, err := s.site()
	if err != nil {
		return probe.Node{}, err
	}
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	node := probe.Node{Name: cmp.Or(n.name, host), Settings: site.Health, LeastMemoryMiB: int64(n.memory), OwnJob: os.Getenv("SLURM_JOB_ID")}
	if n.size != "" {
		if node.Standard, err = health.StandardOf(site, n.size); err != nil {
			return node, usageError{err}
		}
	}
	return node, nil
}

// passing makes the command exit 1 unless the verdict, once it is printed, is ok or warn.
func passing(verdict *health.Verdict) func(*cobra.Command, []string) error {
	return func(*cobra.Command, []string) error {
		if !verdict.Passed() {
			return exitStatus(1)
		}
		return nil
	}
}

func checkJudgeCommand(s *settings) *cobra.Command {
	var self thisNode
	var verdict health.Verdict
	cmd := &cobra.Command{
		Use:     "judge FILE",
		Short:   "Judge the output of perftest, HPL, Intel LINPACK, hpcc, STREAM, nvidia-smi or NHC",
		Example: "  ib_write_bw -a -q 20 --report_gbits node-2 2>&1 | reprise check judge - --size hbv3",
		Args:    cobra.ExactArgs(1), PostRunE: passing(&verdict),
	}
	self.addSize(cmd)
	_ = cmd.MarkFlagRequired("size")
	return reporting(cmd, func(cmd *cobra.Command, args []string) (report health.Report, err error) {
		node, err := self.probe(s)
		if err != nil {
			return report, err
		}
		output, err := readToolOutput(cmd.InOrStdin(), args[0])
		if err != nil {
			return report, err
		}
		results := health.Judge(output, node.Standard)
		if results == nil {
			results = []health.Result{health.Undecided("output", "this is not from a known tool: see `reprise check judge --help`")}
		}
		report = health.Report{Size: node.Standard.Name}.With(results)
		verdict = report.Verdict
		return report, nil
	}, showReport)
}

func readToolOutput(in io.Reader, path string) (string, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", fmt.Errorf("%w: name a file of a tool's output, or - for standard input", err)
		}
		defer file.Close()
		in = file
	}
	output, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), health.MaxOutput+1))
	if len(output) > health.MaxOutput {
		err = fmt.Errorf("%s is over %d MiB: check that it is one run's output", path, health.MaxOutput>>20)
	}
	return string(output), err
}

func checkGateCommand(s *settings) *cobra.Command {
	var self thisNode
	var barred bool
	cmd := &cobra.Command{
		Use:   "gate",
		Short: "Run the quick checks before slurmd starts, and leave the report for the agent",
		Long: "Run the quick checks, with no service, and leave the report for the agent to send.\n" +
			"It exits 1 only if the node is broken. A slow or undecided node may join, and the service judges it.",
		Example: "  reprise check gate --size hbv3-120 && slurmd",
		Args:    cobra.NoArgs,
		PostRunE: func(*cobra.Command, []string) error {
			if barred {
				return exitStatus(1)
			}
			return nil
		},
	}
	self.addFlags(cmd)
	return reporting(cmd, func(cmd *cobra.Command, _ []string) (health.Report, error) {
		node, err := self.probe(s)
		if err != nil {
			return health.Report{}, usageError{err} // exit 1 is kept for a broken node
		}
		report := node.Check(cmd.Context(), health.Quick)
		barred = slices.ContainsFunc(report.Results, health.Result.Broken)
		if err := probe.Outbox(s.data).Leave(report); err != nil {
			slog.Warn("the service will not hear of this report", "error", err)
		}
		return report, nil
	}, showReport)
}

func checkMonitorCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use: "monitor", Short: "Show this node's live RDMA bandwidth", Example: "  reprise check monitor --interval 2s", Args: cobra.NoArgs,
	}
	interval := durationFlag(cmd, "interval", time.Second, "time between samples")
	count := cmd.Flags().Uint("count", 0, "stop after this many samples (default: never)")
	asJSON := cmd.Flags().Bool("json", false, "print a line of JSON for each device and sample")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *interval <= 0 {
			return usagef("--interval must be above zero, such as 1s")
		}
		node, err := new(thisNode).probe(s)
		if err != nil {
			return err
		}
		sample, err := node.Meter(time.Now())
		for n, tick := uint(0), time.Tick(*interval); err == nil && (*count == 0 || n < *count); n++ {
			select {
			case <-cmd.Context().Done():
				return nil
			case <-tick:
			}
			for _, t := range sample(time.Now()) {
				if *asJSON {
					err = json.NewEncoder(cmd.OutOrStdout()).Encode(t)
				} else {
					_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s  %-10s  sent %8s Gb/s  received %8s Gb/s\n",
						t.Time.Local().Format(time.TimeOnly), inert(t.Device), figure(t.Sent), figure(t.Received))
				}
			}
		}
		return err
	}
	return cmd
}

func figure(value *float64) string {
	if value == nil {
		return "-"
	}
	return strings.TrimSuffix(strconv.FormatFloat(*value, 'f', 2, 64), ".00")
}

// resultRow ends a row with a result.
func resultRow(table io.Writer, r health.Result, first ...any) {
	if r.Peer != "" {
		r.Reason = strings.TrimSuffix("with "+r.Peer+": "+r.Reason, ": ")
	}
	row(table, append(first, r.Verdict, r.Metric, strings.TrimSpace(figure(r.Value)+" "+r.Unit), r.Reason)...)
}

func showReport(w io.Writer, report health.Report) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, r := range report.Results {
		resultRow(table, r)
	}
	_ = table.Flush()
	for _, why := range report.Skipped {
		fmt.Fprintln(w, "skipped", inert(why))
	}
}
