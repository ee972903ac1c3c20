package catalog

import "time"

// Needs is what a job asks of the nodes it runs on. A zero field asks nothing.
type Needs struct {
	Nodes int `json:"nodes"`
	// MaxNodes is the top of a range of nodes.
	MaxNodes int `json:"max_nodes,omitempty"`
	// CPUs is the total over all nodes; CPUsPerNode is the least that each must have.
	CPUs        int           `json:"cpus,omitempty"`
	CPUsPerNode int           `json:"cpus_per_node,omitempty"`
	MemoryMiB   int64         `json:"memory_mib,omitempty"` // on each node
	GPUsPerNode int           `json:"gpus_per_node,omitempty"`
	Exclusive   bool          `json:"exclusive,omitempty"`
	TimeLimit   time.Duration `json:"time_limit,omitempty"`
}
