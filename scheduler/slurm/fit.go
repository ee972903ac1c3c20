package slurm

import (
	"fmt"
	"slices"
	"strings"
)

// misfit says why no nodes of the job's partition could ever run it, or nothing
// if they might. Slurm finds that out only once the job is due and at the head
// of the queue. What is not certain here is left to Slurm.
func misfit(job queued, nodes []nodeRow) string {
	var members []string
	suitable := 0
	for _, node := range nodes {
		if !slices.Contains(strings.Split(job.Partition, ","), node.partition) {
			continue
		}
		members = append(members, node.name)
		// Memory per CPU and GPUs per job can spread over more nodes: count what cannot.
		if number(node.cpus) >= job.Needs.CPUsPerNode && mebibytes(node.memory) >= mebibytes(job.row.minMemory) &&
			gpus(node.gres) >= max(gpus(job.row.tresPerNode), min(job.Needs.GPUsPerNode, 1)) &&
			mayHaveFeatures(node, optional(job.row.features)) {
			suitable++
		}
	}
	if len(members) == 0 { // hidden, or yet to be created
		return ""
	}
	if suitable == 0 {
		return fmt.Sprintf("no node in %s has the CPUs, memory, GPUs and features that the job asks for", job.Partition)
	}
	required, _ := ExpandHosts(optional(job.row.reqNodes))
	if len(required) > 0 && !slices.ContainsFunc(required, func(name string) bool { return slices.Contains(members, name) }) {
		return fmt.Sprintf("the nodes that the job asks for by name are not in %s", job.Partition)
	}
	return ""
}

// mayHaveFeatures judges "a&b" and "a|b", and passes any richer constraint.
func mayHaveFeatures(node nodeRow, constraint string) bool {
	has := func(feature string) bool { return slices.Contains(strings.Split(node.features, ","), feature) }
	all := strings.FieldsFunc(constraint, func(r rune) bool { return r == '&' || r == ',' })
	switch {
	case strings.ContainsAny(constraint, "[(*!") || strings.Contains(constraint, "|") && len(all) > 1:
		return true
	case strings.Contains(constraint, "|"):
		return slices.ContainsFunc(strings.Split(constraint, "|"), has)
	}
	return !slices.ContainsFunc(all, func(feature string) bool { return !has(feature) })
}
