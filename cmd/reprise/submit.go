package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/lint"
	"github.com/reprise/reprise/requeue"
	"github.com/reprise/reprise/submit"
)

func submitCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use: "submit [OPTION...] SCRIPT [-- ARGUMENT...]", Short: "Lint a job script, price it, check the funds, and call sbatch",
		Long: "Lint a job script, price it, check the funds, and call sbatch. It takes any option of sbatch, and any #REPRISE option.",
		Example: "  reprise submit job.sbatch\n" +
			"  reprise submit --dry-run --nodes 8 --paygo auto job.sbatch -- -in big.lmp",
		DisableFlagsInUseLine: true,
	}
	given := addJobFlags(cmd)
	wrap := cmd.Flags().String("wrap", "", "submit this shell `command` in place of a script")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if given.late != "" { // sbatch would give it to the script
			return fmt.Errorf("--%s comes after the script: put it before for the job, or after -- for the script", given.late)
		}
		if *wrap == "" {
			return cobra.MinimumNArgs(1)(cmd, args)
		} else if len(args) > 0 {
			return errors.New("--wrap takes the place of a script: give one or the other, and quote the whole command")
		}
		return nil
	}
	return submitting(s, cmd, func(args []string) (submit.Submission, error) {
		if *wrap != "" {
			return given.over(submit.Wrap(*wrap), nil), nil
		}
		submission, err := submit.Read(args[0])
		return given.over(submission, args[1:]), err
	})
}

// receipt is what came of a submission.
type receipt struct {
	Job      string         `json:"job,omitempty"`
	Refused  string         `json:"refused,omitempty"`
	Findings []lint.Finding `json:"findings"`
	Estimate *submit.Quote  `json:"estimate,omitempty"`
}

// submitting makes cmd submit whatever prepare gives.
func submitting(s *settings, cmd *cobra.Command, prepare func(args []string) (submit.Submission, error)) *cobra.Command {
	dryRun := cmd.Flags().Bool("dry-run", false, "do all but call sbatch")
	var r receipt
	var parsable bool
	cmd.PostRunE = func(*cobra.Command, []string) error {
		if r.Refused != "" {
			return errors.New("not submitted: " + inert(r.Refused))
		}
		return nil
	}
	return reporting(cmd, func(cmd *cobra.Command, args []string) (receipt, error) {
		ctx, log := cmd.Context(), cmd.ErrOrStderr()
		submission, err := prepare(args)
		if err == nil {
			parsable = submission.Parsable()
			r, err = s.vet(ctx, log, submission)
		}
		if err != nil || *dryRun {
			return r, err
		}
		if r.Refused == "" {
			if r.Job, err = submission.Send(ctx, "", log); err != nil {
				r.Refused = err.Error()
			}
		}
		submission.At, submission.Job, submission.Refused = time.Now(), r.Job, r.Refused
		shelf, err := submit.Own()
		if err == nil {
			err = shelf.Record(submission)
		}
		if err != nil { // the job stands, so this is no failure
			fmt.Fprintln(log, "reprise: the submission is not kept for `reprise template save`:", err)
		}
		return r, nil
	}, func(w io.Writer, r receipt) {
		// The id is as sbatch says it, for scripts that read that.
		aside, before := w, "Submitted batch job "
		if parsable {
			aside, before = cmd.ErrOrStderr(), ""
		}
		if showQuote(aside, r.Estimate); r.Job != "" {
			fmt.Fprintln(w, before+r.Job)
		}
	})
}

// vet lints and prices a submission, and says why it should go no further.
func (s *settings) vet(ctx context.Context, log io.Writer, submission submit.Submission) (receipt, error) {
	report, err := s.lint(submission)
	if err != nil {
		return receipt{}, err
	}
	r := receipt{Findings: report.Findings}
	if showLint(log, submission.File, r.Findings); report.Failed() {
		r.Refused = "the script has an error"
		return r, nil
	}
	asked := report.Request
	order := submit.Order{Partition: asked.Partition, Account: asked.Account, Needs: asked.Needs, Options: asked.Options, Tasks: asked.ArrayTasks}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var quote submit.Quote
	client, err := s.client()
	if err == nil {
		quote, err = client.Quote(ctx, order)
	}
	// A service that is down stops nobody from using Slurm.
	if err != nil {
		fmt.Fprintln(log, "reprise: the funds were not checked:", err)
		site, err := s.site()
		if err != nil {
			return r, err
		}
		quote = order.Quote(site, "", requeue.Funds{}, time.Now())
	}
	if quote.Warning != "" {
		fmt.Fprintln(log, "reprise:", inert(quote.Warning))
	}
	if r.Refused = quote.Refusal; quote.Partition != "" {
		r.Estimate = &quote
	} else {
		fmt.Fprintln(log, "reprise: there is no estimate, as the job names no partition that has a price")
	}
	return r, nil
}

func showQuote(w io.Writer, q *submit.Quote) {
	if q == nil {
		return
	}
	tasks := ""
	if q.Tasks > 1 {
		tasks = fmt.Sprint(q.Tasks, " tasks of ")
	}
	fmt.Fprintf(w, "Estimate    %s %s for %s%d x %s for %s", q.Cost, q.Currency, tasks, q.Nodes, q.Partition, span(&q.Time))
	if q.Provisional {
		fmt.Fprint(w, ", at built-in prices")
	}
	fmt.Fprintln(w)
	if q.Worst.Cost > q.Cost {
		fmt.Fprintf(w, "Worst case  %s %s if it is moved to %s\n", q.Worst.Cost, q.Currency, q.Worst.Partition)
	}
	if q.MaxCost > 0 {
		fmt.Fprintf(w, "Limit       no move or retry once all attempts could pass %s %s\n", q.MaxCost, q.Currency)
	}
	if q.Free != nil {
		fmt.Fprintf(w, "Funds       %s %s free\n", q.Free, q.Currency)
	}
}
