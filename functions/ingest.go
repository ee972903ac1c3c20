package functions

import (
	"context"

	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/records"
	"github.com/reprise/reprise/requeue"
)

// Ingest publishes the cloud's events. One that names only a VM gets that VM's node,
// or is dropped: resource health tells of every VM in the subscription.
func (env Env) Ingest(ctx context.Context, batch []events.Event) error {
	var ours []events.Event
	for _, e := range batch {
		data, err := events.Data[events.Node](e)
		if err != nil {
			return err
		}
		if e.Subject() == data.Identity.Resource {
			placed, err := env.Records.VMs.Get(ctx, data.Identity.Resource)
			if err != nil {
				return err
			} else if placed.Node == "" {
				continue
			}
			id := e.Cloud.ID()
			data.Identity = events.Identity(placed.Identity)
			e = events.New(ctx, e.Sender, e.Type(), placed.Node, e.Time(), data)
			e.Cloud.SetID(id)
		}
		ours = append(ours, e)
	}
	return env.Bus.Publish(ctx, ours...)
}

// identify reads a node event's data, and first records which VM it shows to have borne the node's name.
func (env Env) identify(ctx context.Context, e events.Event) (events.Node, error) {
	data, err := events.Data[events.Node](e)
	vm, since := requeue.Identity(data.Identity), data.Since
	if e.Sender.Role == events.Agent || e.Type() == events.NodeReady || e.Type() == events.NodeProvisioning {
		since = e.Time()
	}
	if err != nil || vm == (requeue.Identity{}) || since.IsZero() {
		return data, err
	}
	if _, err = env.updateNode(ctx, e.Subject(), func(node *requeue.Node) { node.Bear(vm, since) }); err != nil || vm.Resource == "" {
		return data, err
	}
	_, err = env.Records.VMs.Update(ctx, vm.Resource, func(placed *records.Placed) {
		// A node cannot claim a VM that the cloud has placed.
		if placed.Node == "" || e.Sender.Role == events.Cloud {
			*placed = records.Placed{Node: e.Subject(), Identity: vm}
		}
	})
	return data, err
}
