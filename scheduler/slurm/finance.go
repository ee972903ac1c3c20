package slurm

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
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

// FinanceCheck reports whether slurmctld runs the finance check. If that would
// not find the snapshot, it gives the path of the link that is wanted.
func (c *Cluster) FinanceCheck(ctx context.Context, snapshot string) (runs bool, link string) {
	// It is read afresh for whoever has just installed it. Check reports a controller that does not answer.
	conf, _ := c.readSettings(ctx)
	folder := filepath.Dir(conf.get("SLURM_CONF"))
	script, err := os.ReadFile(filepath.Join(folder, "job_submit.lua"))
	if !conf.has("JobSubmitPlugins", "lua") || err == nil && !bytes.Contains(script, []byte("reprise-finance")) {
		return false, ""
	}
	link = filepath.Join(folder, "reprise-finance")
	found, err := filepath.EvalSymlinks(link)
	if err != nil {
		found, _ = filepath.EvalSymlinks("/var/lib/reprise/finance")
	}
	if written, err := filepath.EvalSymlinks(snapshot); err != nil || written == found {
		return true, ""
	}
	return true, link
}
