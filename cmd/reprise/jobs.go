package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/requeue"
)

func jobsCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use: "jobs", Short: "List your jobs, or as an administrator everybody's", Example: "  reprise jobs --since 7-0", Args: cobra.NoArgs,
	}
	since := durationFlag(cmd, "since", 24*time.Hour, "also list the jobs that ended within this time")
	return calling(s, cmd, func(ctx context.Context, client *api.Client, _ []string) ([]api.Job, error) {
		return client.Jobs(ctx, *since)
	}, showJobs)
}

func whyCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use: "why JOB", Short: "Say why a job is where it is, and what it has cost", Example: "  reprise why 4182", Args: cobra.ExactArgs(1),
	}
	return calling(s, cmd, func(ctx context.Context, client *api.Client, args []string) (api.Job, error) {
		return client.Job(ctx, args[0])
	}, showJob)
}

func setCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use: "set JOB", Short: "Change the #REPRISE options of a job, or of a whole array",
		Example: "  reprise set 4182 --paygo=auto --max-cost=400", Args: cobra.ExactArgs(1),
	}
	for _, option := range requeue.OptionHelp {
		cmd.Flags().String(option.Name, "", option.Value)
	}
	cmd.Flags().Lookup("restartable").NoOptDefVal = "true"
	return calling(s, cmd, func(ctx context.Context, client *api.Client, args []string) ([]api.Job, error) {
		var changes []requeue.Option
		for _, option := range requeue.OptionHelp {
			if flag := cmd.Flags().Lookup(option.Name); flag.Changed {
				changes = append(changes, requeue.Option{Name: option.Name, Value: flag.Value.String()})
			}
		}
		if changes == nil {
			return nil, usagef("say what to change, such as --paygo=auto; see `reprise set --help`")
		}
		return client.Set(ctx, args[0], changes)
	}, showJobs)
}
