package main

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/agent"
)

func agentCommand(s *settings) *cobra.Command {
	var node string
	var metadata *agent.Metadata
	cmd := &cobra.Command{
		Use:     "agent",
		Short:   "Send this node's heartbeats, and relay its eviction notices",
		Example: "  reprise agent --url https://scheduler:8470 --ca /etc/reprise/ca.pem --metadata-url http://169.254.169.254",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			host, _ := os.Hostname()
			host, _, _ = strings.Cut(host, ".")
			a := agent.Agent{Node: cmp.Or(node, host)}
			if metadata.URL != "" {
				a.Metadata = metadata
			}
			site, err := s.site()
			if err != nil {
				return err
			}
			if a.Roots, err = s.roots(site); err != nil {
				return err
			}
			if a.Service, err = s.client(); err != nil {
				return err
			}
			return a.Run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&node, "node", "", "this node's `name` in the scheduler (default: the short host name)")
	metadata = metadataFlag(cmd.Flags(), "with none, no notices are read")
	return cmd
}
