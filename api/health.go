package api

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/reprise/reprise/health"
)

// CheckRequest asks for nodes to be checked. With none named, it asks for all that are idle.
type CheckRequest struct {
	Nodes []string `json:"nodes,omitempty"`
	Full  bool     `json:"full,omitempty"`
}

// CheckRun is the state of a request. Once it is done, its verdict is that of its worst node.
type CheckRun struct {
	health.Result
	ID     string          `json:"id"`
	Done   bool            `json:"done"`
	Rounds int             `json:"rounds"`
	Nodes  []health.Report `json:"nodes"`
}

// StartChecks returns at once.
func (c *Client) StartChecks(ctx context.Context, request CheckRequest) (CheckRun, error) {
	return call[CheckRun](ctx, c, http.MethodPost, "/v1/checks", request)
}

// CheckRun says how a request stands.
func (c *Client) CheckRun(ctx context.Context, id string) (CheckRun, error) {
	return call[CheckRun](ctx, c, http.MethodGet, "/v1/checks/"+url.PathEscape(id), nil)
}

// HealthQuery picks results. An empty Node or Metric is any, and a zero Until is now.
type HealthQuery struct {
	Node        string
	Metric      health.Metric
	From, Until time.Time
}

// HealthResult is one stored result.
type HealthResult struct {
	Time time.Time `json:"time"`
	Node string    `json:"node"`
	Size string    `json:"size"`
	Run  string    `json:"run"`
	health.Result
}

// HealthResults lists results, oldest first.
func (c *Client) HealthResults(ctx context.Context, q HealthQuery) ([]HealthResult, error) {
	query := url.Values{"node": {q.Node}, "metric": {string(q.Metric)}, "from": {q.From.Format(time.RFC3339Nano)}}
	if !q.Until.IsZero() {
		query.Set("until", q.Until.Format(time.RFC3339Nano))
	}
	return call[[]HealthResult](ctx, c, http.MethodGet, "/v1/health?"+query.Encode(), nil)
}
