package limits

import "github.com/reprise/reprise/catalog"

// Plan is how many nodes of a size can start, and why no more.
type Plan struct {
	VM    string `json:"vm"`
	VCPUs int    `json:"vcpus"`
	// Ceiling is what the limits allow, and Nodes that or the capacity, if it is lower.
	Ceiling   int               `json:"ceiling"`
	Nodes     int               `json:"nodes"`
	LimitedBy catalog.LimitKind `json:"limited_by"`
	Limits    []catalog.Limit   `json:"limits"`
}

// NewPlan lets the lowest limit win. There must be one besides the capacity, which may be nil.
func NewPlan(size catalog.Size, limits []catalog.Limit, capacity *catalog.Limit) Plan {
	ceiling, _ := catalog.Lowest(limits)
	if capacity != nil {
		limits = append(limits, *capacity)
	}
	lowest, _ := catalog.Lowest(limits)
	return Plan{size.VM, size.VCPUs, ceiling.Nodes, lowest.Nodes, lowest.Kind, limits}
}
