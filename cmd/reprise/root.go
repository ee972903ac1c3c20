package main

import (
	"github.com/spf13/cobra"
)

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "reprise",
		Short:         "Requeue, checkpoint and charge jobs that run on spot nodes",
		Example:       "  reprise drill job.sbatch --evict-after 3s,3s",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	s := addSettings(root)
	for _, command := range []func(*settings) *cobra.Command{
		estimateCommand, pricesCommand, projectCommand, ledgerCommand,
		lintCommand, submitCommand, templateCommand, validateCommand,
		runCommand,
		checkpointCommand,
		drillCommand, jobsCommand, whyCommand, setCommand, portalCommand,
		serveCommand, connectCommand, agentCommand, eventsCommand, pauseCommand, resumeCommand, doctorCommand,
		handlerCommand, packageCommand, keysCommand,
		checkCommand,
		backupCommand, restoreCommand,
		planCommand, poolsCommand, progressCommand, simulateCommand,
		versionCommand,
	} {
		root.AddCommand(command(s))
	}
	addCompletion(root, s)
	return root
}

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Example: commands[0].Example, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return usagef("%s needs a subcommand; see `%s --help`", name, cmd.CommandPath())
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}
