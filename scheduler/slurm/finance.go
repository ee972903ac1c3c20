package slurm

import (
	"context"
	"os"
)

// CheckerUID is the user that the finance check runs as: SlurmUser.
// A service that is not root can give a file to nobody else.
func (c *Cluster) CheckerUID(ctx context.Context) (int, error) {
	if os.Geteuid() != 0 {
		return os.Geteuid(), nil
	}
	conf, err := c.currentSettings(ctx)
	_, uid := slurmUser(conf)
	return uid, err
}

// RunsSubmitScript reports whether slurmctld has the Lua plugin that the finance check needs.
func (c *Cluster) RunsSubmitScript(ctx context.Context) bool {
	conf, _ := c.currentSettings(ctx) // Check reports a controller that does not answer
	return conf.has("JobSubmitPlugins", "lua")
}
