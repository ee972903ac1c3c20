package builtin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/scheduler"
)

// maxNodes is the most that one job may have.
const maxNodes = 4096

// node serves one attempt and is then powered down. Its name is not used again.
type node struct {
	scheduler.Node
	job      *job
	vanished bool
}

func (c *Cluster) newNode(p Partition, j *job) *node {
	name := fmt.Sprintf("%s-%d", p.Name, len(c.nodes)+1)
	n := &node{job: j, Node: scheduler.Node{Name: name, Partitions: []string{p.Name}, CPUs: p.CPUs, Booting: true}}
	c.nodes, c.named[name] = append(c.nodes, n), n
	return n
}

func (c *Cluster) partition(name string) (Partition, bool) {
	if i := slices.IndexFunc(c.config.Partitions, func(p Partition) bool { return p.Name == name }); i >= 0 {
		return c.config.Partitions[i], true
	}
	return Partition{}, false
}

func (c *Cluster) checkPartitions(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		if _, ok := c.partition(name); !ok {
			return fmt.Errorf("there is no partition %.40q: name one of the site's, such as %s", name, c.config.Partitions[0].Name)
		}
	}
	return nil
}

// fitting lists those of the job's partitions that can run it, in its order.
func (c *Cluster) fitting(j *job) (fitting []Partition) {
	for name := range strings.SplitSeq(j.Partition, ",") {
		if p, _ := c.partition(name); p.CPUs >= max(j.Needs.CPUsPerNode, j.script.CPUsPerTask, 1) && j.nodesIn(p) <= maxNodes {
			fitting = append(fitting, p)
		}
	}
	return fitting
}

// nodesIn is how many of a partition's nodes the job takes. A task cannot span two.
func (j *job) nodesIn(p Partition) int {
	tasksPerNode := p.CPUs / max(j.script.CPUsPerTask, 1)
	return max(j.Needs.Nodes, (j.script.Tasks+tasksPerNode-1)/tasksPerNode, 1)
}

// Nodes implements scheduler.Reader.
func (c *Cluster) Nodes(context.Context) ([]scheduler.Node, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var nodes []scheduler.Node
	for _, n := range c.nodes {
		shown := n.Node
		shown.Partitions = slices.Clone(n.Partitions)
		nodes = append(nodes, shown)
	}
	return nodes, nil
}

// update changes all of the nodes or, if one is unknown, none.
func (c *Cluster) update(names []string, change func(*node)) error {
	return c.write(func() error {
		for _, name := range names {
			if c.named[name] == nil {
				return fmt.Errorf("there is no node %q", name)
			}
		}
		for _, name := range names {
			change(c.named[name])
		}
		return nil
	})
}

// Vanish is an eviction. It returns once the nodes' processes are dead and their
// $TMPDIR is gone. Every process of a job runs on this machine, so all die with
// any of its nodes. The job stays Running until the nodes are declared Down.
func (c *Cluster) Vanish(nodes ...string) error {
	var running []*process
	err := c.update(nodes, func(n *node) {
		n.vanished = true
		if n.job != nil && n.job.process != nil {
			running = append(running, n.job.process)
		}
	})
	killAndWait(running)
	return err
}

// Drain implements scheduler.Writer.
func (c *Cluster) Drain(_ context.Context, nodes []string, reason string) error {
	return c.update(nodes, func(n *node) {
		if !n.Drained && !n.Down {
			n.Reason, n.Since = reason, c.config.Now()
		}
		n.Drained = true
	})
}

// Down implements scheduler.Writer.
func (c *Cluster) Down(_ context.Context, nodes []string, reason string) error {
	return c.update(nodes, func(n *node) {
		if n.Down {
			return
		}
		n.Down, n.Booting, n.Reason, n.Since = true, false, reason, c.config.Now()
		if j := n.job; j != nil && j.State != scheduler.Completing {
			c.end(j, scheduler.NodeFail, j.Requeue)
		}
	})
}

// Resume implements scheduler.Writer.
func (c *Cluster) Resume(_ context.Context, nodes []string) error {
	return c.update(nodes, func(n *node) {
		if n.Down {
			n.vanished = false
		}
		n.Down, n.Drained, n.BootFailed, n.Reason, n.Since = false, false, false, "", time.Time{}
	})
}
