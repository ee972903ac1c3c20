package requeue

import (
	"slices"

	"github.com/reprise/reprise/catalog"
)

// Reach lists the partitions in which the job may end up, its own among them.
func (j Job) Reach(world World) []catalog.Partition {
	d := newDecision(j, world)
	return slices.DeleteFunc(slices.Clone(d.ladder()), func(p catalog.Partition) bool { return d.forbids(p.Name) != "" })
}
