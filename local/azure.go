package local

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/functions"
	"github.com/reprise/reprise/functions/handler"
)

// OnDemand returns the functions' way to an outside NATS. It connects when first asked,
// and again at each call until that works, so a handler can start while NATS is away.
func (n NATS) OnDemand(site *catalog.Site) func(context.Context) (functions.Env, error) {
	var mutex sync.Mutex
	var connected *link
	var env functions.Env
	return func(ctx context.Context) (functions.Env, error) {
		mutex.Lock()
		defer mutex.Unlock()
		if err := ctx.Err(); err != nil {
			return env, err // it has waited behind others' tries
		}
		if connected == nil {
			l, err := n.dial()
			if err != nil {
				return env, err
			}
			if env, err = l.env(context.WithoutCancel(ctx), site); err != nil {
				l.close()
				return env, err
			}
			connected = l
		}
		if conn := connected.js.Conn(); !conn.IsConnected() {
			if conn.IsClosed() {
				connected = nil
			}
			return env, errors.New("NATS does not answer")
		}
		return env, nil
	}
}

// withWebhook serves Event Grid at the same path as a Function App does.
func (s *Stack) withWebhook(api http.Handler, key string) http.Handler {
	if key == "" {
		return api
	}
	mux := http.NewServeMux()
	mux.Handle("/", api)
	mux.Handle("/api/ingest", handler.App{WebhookKey: key, Env: func(context.Context) (functions.Env, error) { return s.Env, nil }}.Webhook())
	return mux
}
