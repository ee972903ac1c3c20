package main

import (
	"github.com/spf13/cobra"

	"github.com/reprise/reprise/agent"
	"github.com/reprise/reprise/health/probe"
)

func agentCommand(s *settings) *cobra.Command {
	var self thisNode
	var metadata *agent.Metadata
	cmd := &cobra.Command{
		Use:     "agent",
		Short:   "Send this node's heartbeats, relay its eviction notices, and with --size run its checks",
		Example: "  reprise agent --url https://scheduler:8470 --ca /etc/reprise/ca.pem --metadata-url http://169.254.169.254",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			node, err := self.probe(s)
			if err != nil {
				return err
			}
			a := agent.Agent{Node: node.Name}
			if self.size != "" {
				a.Checks = &agent.Checks{Node: node, Outbox: probe.Outbox(s.data)}
			}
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
	self.addFlags(cmd)
	metadata = metadataFlag(cmd.Flags(), "with none, no notices are read")
	return cmd
}
