package api

import (
	"context"
	"net/http"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
	"github.com/reprise/reprise/charging/ledger"
)

// Link signs one browser in as the user who asked for it.
type Link struct {
	URL     string    `json:"url"`
	Expires time.Time `json:"expires"`
}

// Link makes a one-time link to the portal. Given a job's id, it opens on that job.
func (c *Client) Link(ctx context.Context, job string) (Link, error) {
	return call[Link](ctx, c, http.MethodPost, "/v1/links", job)
}

// Challenge begins a sign-in by OIDC. The browser keeps the state and the verifier, and goes to the URL.
// It is empty at a site that has no provider.
type Challenge struct {
	URL      string `json:"url,omitempty"`
	State    string `json:"state,omitempty"`
	Verifier string `json:"verifier,omitempty"`
}

// Proof is the token of a link, or the provider's code with its verifier.
type Proof struct {
	Link     string `json:"link,omitempty"`
	Code     string `json:"code,omitempty"`
	Verifier string `json:"verifier,omitempty"`
}

// Session holds the bearer token that a browser sends with each call.
type Session struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
}

// Me is the caller, and what they need to know of the site.
type Me struct {
	Name       string   `json:"name"`
	Admin      bool     `json:"admin"`
	Currency   string   `json:"currency"`
	Partitions []string `json:"partitions"`
}

// Estimate is a job's cost if nothing goes wrong, and its forecasts on each size that it could use.
type Estimate struct {
	Attempt charging.Estimate   `json:"attempt"`
	Assumes charging.Risk       `json:"assumes"`
	Options []charging.Forecast `json:"options"`
}

// Spend is a project's charges on the statement of one month for the attempts that ended on one day, in UTC.
type Spend struct {
	Day     string        `json:"day"`
	Month   ledger.Month  `json:"month"`
	Charged catalog.Money `json:"charged"`
	Subsidy catalog.Money `json:"subsidy"`
}

// Setting is one of a project's settings, in the form that Changes takes.
type Setting struct {
	Name     string `json:"name"`
	Help     string `json:"help"`
	Value    string `json:"value"`
	Editable bool   `json:"editable"`
}
