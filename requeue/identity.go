package requeue

import (
	"cmp"
	"slices"
	"time"
)

// Identity tells apart the machines that bear a node's name in turn. A source may know either id, or neither.
type Identity struct {
	// ID is the cluster manager's, and Resource the cloud's.
	ID       string `json:"id,omitempty"`
	Resource string `json:"resource,omitempty"`
}

// isNot holds only where the ids show that these are two machines.
func (v Identity) isNot(other Identity) bool {
	if v.ID != "" && other.ID != "" {
		return v.ID != other.ID
	}
	return v.Resource != "" && other.Resource != "" && v.Resource != other.Resource
}

// Bearer is evidence that a VM bore the node's name at a moment.
type Bearer struct {
	Identity Identity  `json:"identity"`
	At       time.Time `json:"at"`
}

const maxBearers = 64

// Bear records that the VM bore the name at that time.
func (n *Node) Bear(vm Identity, at time.Time) {
	if vm == (Identity{}) || at.IsZero() {
		return
	}
	i, known := slices.BinarySearchFunc(n.Bearers, Bearer{vm, at}, func(a, b Bearer) int {
		return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Identity.ID, b.Identity.ID), cmp.Compare(a.Identity.Resource, b.Identity.Resource))
	})
	if !known {
		n.Bearers = slices.Insert(n.Bearers, i, Bearer{vm, at})
		n.Bearers = n.Bearers[max(0, len(n.Bearers)-maxBearers):]
	}
}

// replaced reports whether the name had passed to another VM by that time.
// News of the old one that is dated so late would hit the wrong machine.
func (n Node) replaced(vm Identity, at time.Time) bool {
	for _, bearer := range slices.Backward(n.Bearers) {
		if !bearer.At.After(at) {
			return bearer.Identity.isNot(vm)
		}
	}
	return false
}
