package gateway

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/doctor"
)

func (g *Gateway) doctor(ctx context.Context, _ call) (any, error) {
	findings := []doctor.Finding{doctor.Fine("service", "it is running")}
	if err := g.Ready(); err != nil {
		findings[0] = doctor.Fault("service", err.Error(), "see the findings below, and the service's log")
	}
	findings = append(findings, g.checkEvents(ctx), g.Stores.Check(ctx))
	findings = append(findings, g.checkNotifications(ctx)...)
	if g.Connector != nil {
		findings = append(findings, g.checkActing(ctx), g.checkBudgets(ctx))
		findings = append(findings, g.checkNodes(ctx)...)
	}
	return append(findings, g.Check(ctx)...), nil
}

func (g *Gateway) checkEvents(ctx context.Context) doctor.Finding {
	const name, behind = "events", 1000
	backlog, err := g.Bus.Backlog(ctx)
	if err != nil {
		return doctor.Fault(name, err.Error(), "start NATS, with JetStream on")
	}
	if backlog > behind {
		return doctor.Fault(name, fmt.Sprintf("%d events wait to be handled", backlog), "start `reprise serve`, or more of them")
	}
	if dead, _ := g.Bus.DeadLetters(ctx, 1); len(dead) > 0 {
		return doctor.Warning(name, "some events could not be handled", "see `reprise events dead`, mend the cause, and replay them")
	}
	return doctor.Fine(name, "none is stuck")
}

func (g *Gateway) checkActing(ctx context.Context) doctor.Finding {
	const name = "acting"
	scope := g.Connector.Scope
	if scope.Observe {
		return doctor.Warning(name, "Reprise only observes", "restart it without --observe once `reprise jobs` shows what you want")
	}
	if pause, _ := g.Records.Pause.Get(ctx); pause.Paused {
		return doctor.Warning(name, "paused by "+pause.By, "reprise resume")
	}
	if limits := slices.Concat(scope.Partitions, scope.Accounts); len(limits) > 0 {
		return doctor.Fine(name, "only on "+strings.Join(limits, ", "))
	}
	return doctor.Fine(name, "on every job")
}

// checkNodes leaves a scheduler that does not answer to the scheduler's own checks.
func (g *Gateway) checkNodes(ctx context.Context) []doctor.Finding {
	nodes, err := g.Connector.Scheduler.Nodes(ctx)
	if err != nil {
		return nil
	}
	var unknown, builtIn []string
	var partitions []string
	for _, node := range nodes {
		partitions = append(partitions, node.Partitions...)
	}
	slices.Sort(partitions)
	for _, name := range slices.Compact(partitions) {
		if p, err := g.Site.Partition(name); err != nil {
			unknown = append(unknown, name)
		} else if g.Site.Price(p, g.Now()).BuiltIn {
			builtIn = append(builtIn, name)
		}
	}
	findings := []doctor.Finding{doctor.Fine("partitions", "each has a size"), doctor.Fine("prices", "the site gives its own")}
	if len(unknown) > 0 {
		findings[0] = doctor.Fault("partitions", "jobs in "+strings.Join(unknown, ", ")+" can be neither priced nor moved",
			"give each its size and tier under `partitions` in the site file")
	}
	if len(builtIn) > 0 {
		findings[1] = doctor.Warning("prices", "charges in "+strings.Join(builtIn, ", ")+" use built-in prices, and so are provisional",
			"give what the site really pays under `prices` in the site file")
	}
	return findings
}
