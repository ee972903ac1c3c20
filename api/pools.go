package api

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/requeue"
)

// Pool is the account of a partition that `pools` gives.
type Pool struct {
	Partition string            `json:"partition"`
	State     requeue.PoolState `json:"state"`
	// NextProbe is when a job may try a cooling pool.
	NextProbe time.Time    `json:"next_probe,omitzero"`
	Load      requeue.Load `json:"load"`
	// UsualWait and MeanLife are zero until enough has been seen.
	UsualWait catalog.Duration   `json:"usual_wait,omitzero"`
	MeanLife  catalog.Duration   `json:"mean_life,omitzero"`
	Limits    []catalog.Limit    `json:"limits,omitempty"`
	Evictions []requeue.Eviction `json:"evictions,omitempty"`
	History   requeue.History    `json:"history,omitempty"`
}

// Pools gives the account of one partition or, with no name, of each that has been used.
func (c *Client) Pools(ctx context.Context, partition string) ([]Pool, error) {
	return call[[]Pool](ctx, c, http.MethodGet, "/v1/pools?partition="+url.QueryEscape(partition), nil)
}
