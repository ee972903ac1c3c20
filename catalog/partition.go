package catalog

import (
	"fmt"
	"time"
)

// Tier is how a node is paid for.
type Tier string

// The tiers.
const (
	Spot  Tier = "spot"
	Paygo Tier = "paygo"
)

var tiers = []Tier{Spot, Paygo}

// Size is a kind of VM.
type Size struct {
	Name      string   `json:"name"` // hbv3-120
	Type      string   `json:"type"` // hbv3
	VM        string   `json:"vm"`   // Standard_HB120rs_v3
	VCPUs     int      `json:"vcpus"`
	MemoryMiB int64    `json:"memory_mib"`
	GPUs      int      `json:"gpus,omitempty"` // as a job sees them: a slice of a card is one
	GPUModel  string   `json:"gpu_model,omitempty"`
	RDMA      bool     `json:"rdma,omitempty"`
	OneNode   bool     `json:"one_node,omitempty"` // a job may not span nodes
	Fallback  []string `json:"fallback,omitempty"` // names of sizes, best first
	// QuotaFamily is Azure's name for the quota that it draws on.
	QuotaFamily string `json:"quota_family,omitempty"`
}

// Partition is a queue of nodes of one size and tier. A zero limit is no limit.
type Partition struct {
	Name     string   `json:"name"`
	Tier     Tier     `json:"tier"`
	Size     Size     `json:"size"`
	MaxNodes int      `json:"max_nodes,omitempty"` // for one job
	MaxTime  Duration `json:"max_time,omitempty"`
	// MaxCount and MaxCoreCount bound the nodes of all its jobs together, unless they are nil.
	MaxCount     *int `json:"max_count,omitempty"`
	MaxCoreCount *int `json:"max_core_count,omitempty"`
	// Region is empty for the site's own. Storage says that the site's files are there too.
	Region  string `json:"region,omitempty"`
	Storage bool   `json:"storage,omitempty"`
}

// offer is what has a price.
type offer struct {
	size string
	tier Tier
}

func (p Partition) offer() offer { return offer{p.Size.Name, p.Tier} }

// Fits says why a job cannot run in the partition, or nil if it can.
// A job that names no node count may take as many nodes as the partition allows.
func (p Partition) Fits(job Needs) error {
	size, nodes := p.Size, job.Nodes
	if nodes <= 0 {
		nodes = (job.CPUs-1)/max(size.VCPUs, 1) + 1
	}
	switch {
	case size.OneNode && nodes > 1:
		return fmt.Errorf("%s runs a job on one node only, and the job needs %d", p.Name, nodes)
	case p.MaxNodes > 0 && nodes > p.MaxNodes:
		return fmt.Errorf("the node limit of %s is %d, and the job needs %d", p.Name, p.MaxNodes, nodes)
	case job.CPUsPerNode > size.VCPUs:
		return fmt.Errorf("%s has %d CPUs a node, and the job needs %d", p.Name, size.VCPUs, job.CPUsPerNode)
	case job.CPUs > 0 && (job.CPUs-1)/nodes >= size.VCPUs:
		return fmt.Errorf("%s has %d CPUs a node, and the job needs %d", p.Name, size.VCPUs, (job.CPUs-1)/nodes+1)
	case job.MemoryMiB > size.MemoryMiB:
		return fmt.Errorf("%s has %d MiB a node, and the job needs %d", p.Name, size.MemoryMiB, job.MemoryMiB)
	case job.GPUsPerNode > size.GPUs:
		return fmt.Errorf("%s has %d GPUs a node, and the job needs %d", p.Name, size.GPUs, job.GPUsPerNode)
	case p.MaxTime > 0 && job.TimeLimit > time.Duration(p.MaxTime):
		return fmt.Errorf("the time limit of %s is %s, and the job needs %s", p.Name, p.MaxTime, job.TimeLimit)
	}
	return nil
}
