package api

import (
	"context"
	"net/http"
	"net/url"

	"github.com/reprise/reprise/submit"
)

// Quote prices a job at the service's prices, and checks it against the caller's funds. It holds nothing.
func (c *Client) Quote(ctx context.Context, order submit.Order) (submit.Quote, error) {
	return call[submit.Quote](ctx, c, http.MethodPost, "/v1/quotes", order)
}

// Submission gives the script and options of one of the caller's own jobs or arrays.
func (c *Client) Submission(ctx context.Context, id string) (submit.Recovered, error) {
	return call[submit.Recovered](ctx, c, http.MethodGet, "/v1/jobs/"+url.PathEscape(id)+"/submission", nil)
}
