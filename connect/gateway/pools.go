package gateway

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/requeue"
)

// listPools is open to everybody, so it names no job.
func (g *Gateway) listPools(ctx context.Context, c call) (any, error) {
	pools, err := g.Records.Pools.Get(ctx)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(pools))
	if name := c.URL.Query().Get("partition"); name != "" {
		p, err := g.Site.Partition(name)
		if err != nil {
			return nil, refuse(http.StatusBadRequest, "%v", err)
		}
		names = []string{p.Name}
	}
	world := requeue.World{Site: g.Site, Pools: pools, Now: g.Now()}
	accounts := []api.Pool{}
	for _, name := range names {
		pool := pools[name]
		account := api.Pool{
			Partition: name, State: pool.State(g.Site.Policy, world.Now), Load: pool.Load, Evictions: pool.Evictions,
			UsualWait: catalog.Duration(pool.UsualWait()), MeanLife: catalog.Duration(pool.MeanLife()),
		}
		if account.State == requeue.PoolCooling {
			account.NextProbe = pool.NextProbe(g.Site.Policy)
		}
		if p, err := g.Site.Partition(name); err == nil {
			account.Limits = world.Limits(p)
		}
		if account.History, err = g.Records.Shortages.Get(ctx, name); err != nil {
			return nil, err
		}
		accounts = append(accounts, account)
	}
	return accounts, nil
}

// explain adds, for a job that is left to the scheduler, the moves that were refused it.
// They are worked out on asking, so that a long queue's records are not rewritten whenever a pool changes.
func (g *Gateway) explain(ctx context.Context, job requeue.Job) api.Job {
	if a := job.Latest(); a.Waiting() && a.Plan == nil && !a.Observed {
		if plan, ok := g.Outlook(ctx, job); ok && !plan.Moved && len(plan.Rejected) > 0 {
			job.Attempt(a.Number).Plan = &plan
		}
	}
	return api.Explain(job, g.Site)
}
