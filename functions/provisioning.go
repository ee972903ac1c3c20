package functions

import (
	"context"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/limits"
	"github.com/reprise/reprise/requeue"
)

// provisioning follows a node name from one VM to the next, and cools a pool whose nodes fail to boot.
func provisioning(ctx context.Context, env Env, e events.Event) error {
	data, err := env.identify(ctx, e)
	if err != nil || data.Count > 0 {
		return err
	}
	vm := requeue.VM{Since: e.Time(), Size: data.VM, Tier: catalog.Tier(data.Tier)}
	switch e.Type() {
	case events.NodeProvisioning:
		_, err = env.updateNode(ctx, e.Subject(), func(node *requeue.Node) { node.Renew(e.Time()); node.Embody(vm) })
		return err
	case events.NodeReady:
		_, err = env.updateNode(ctx, e.Subject(), func(node *requeue.Node) { node.Recover(e.Time()); node.Embody(vm) })
		return err
	}
	if data.Partition != "" {
		if err := env.teachPool(ctx, data.Partition, func(pool *requeue.Pool) { pool.FailBoot(e.Time(), limits.Classify(data.Reason)) }); err != nil {
			return err
		}
	}
	return env.lose(ctx, lossOf(e, data, requeue.NoBoot))
}

func (env Env) updateNode(ctx context.Context, name string, change func(*requeue.Node)) (requeue.Node, error) {
	return env.Records.Nodes.Update(ctx, name, func(node *requeue.Node) {
		node.Name = name
		change(node)
	})
}
