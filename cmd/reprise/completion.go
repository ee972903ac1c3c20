package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/submit"
)

// addCompletion has the shell offer partitions for any --partition, and ids or names for a first argument called JOB or TEMPLATE.
func addCompletion(root *cobra.Command, s *settings) {
	root.InitDefaultCompletionCmd()
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Name() == "completion" || cmd.HasParent() && cmd.Parent().Name() == "completion" {
			shell := strings.Replace(cmd.Name(), "completion", "bash", 1)
			cmd.Example = "  reprise completion " + shell + " >reprise." + shell
		}
		if cmd.Flags().Lookup("partition") != nil {
			_ = cmd.RegisterFlagCompletionFunc("partition", offering(s.partitionNames)) // the flag is there
		}
		if words := strings.Fields(cmd.Use); len(words) > 1 && cmd.ValidArgsFunction == nil {
			if list := map[string]func(context.Context) []string{"JOB": s.jobIDs, "TEMPLATE": templateNames}[words[1]]; list != nil {
				cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
					if len(args) > 0 {
						return nil, cobra.ShellCompDirectiveDefault
					}
					return offering(list)(cmd, args, typed)
				}
			}
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(root)
}

// offering keeps the prompt from hanging: what fails or is slow offers nothing.
func offering(list func(context.Context) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		_ = flagsFromEnvironment(cmd.Flags())
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		return list(ctx), cobra.ShellCompDirectiveNoFileComp
	}
}

func (s *settings) partitionNames(context.Context) (names []string) {
	if site, err := s.site(); err == nil {
		for _, p := range site.Partitions() {
			names = append(names, p.Name)
		}
	}
	return names
}

func (s *settings) jobIDs(ctx context.Context) (ids []string) {
	if client, err := s.client(); err == nil {
		jobs, _ := client.Jobs(ctx, api.JobQuery{Within: new(time.Hour)})
		for _, job := range jobs {
			ids = append(ids, cobra.CompletionWithDesc(job.ID, inert(job.Name)))
		}
	}
	return ids
}

func templateNames(context.Context) (names []string) {
	if shelf, err := submit.Own(); err == nil {
		names, _ = shelf.Names()
	}
	return names
}
