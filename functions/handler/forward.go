package handler

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/doctor"
	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/functions"
)

// Forwarder relays events from JetStream to a Function App, which has no trigger for NATS.
type Forwarder struct {
	base, key string
	client    *http.Client
}

// NewForwarder returns a forwarder to the app at an address, without calling it.
func NewForwarder(address, key string) (*Forwarder, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "https" && (parsed.Scheme != "http" || !api.Loopback(parsed.Hostname())) {
		return nil, errors.New("the Function App's address must be like https://APP.azurewebsites.net")
	}
	return &Forwarder{parsed.Scheme + "://" + parsed.Host, key, &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // the key would go along
	}}, nil
}

// Run relays until ctx ends. While the app is away it takes no events, so that they
// wait in their stream and do not use up their deliveries.
func (f *Forwarder) Run(ctx context.Context, bus *events.Bus) error {
	for trouble := ""; ctx.Err() == nil; {
		err := f.probe(ctx)
		if err == nil {
			slog.Info("forwarding events", "to", f.base)
			trouble, err = "", f.relay(ctx, bus)
		}
		if err != nil && ctx.Err() == nil && err.Error() != trouble {
			trouble = err.Error()
			slog.Warn("events wait in NATS", "reason", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
	return nil
}

// relay returns when ctx ends or the app goes away.
func (f *Forwarder) relay(ctx context.Context, bus *events.Bus) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var probing atomic.Bool
	err := bus.Consume(ctx, func(call context.Context, e events.Event) error {
		err := f.forward(call, e)
		// Only a probe tells an outage from one bad event, or from one sick instance among many.
		if err != nil && !events.IsPermanent(err) && probing.CompareAndSwap(false, true) {
			if away := f.probe(ctx); away != nil {
				stop(away)
			}
			probing.Store(false)
		}
		return err
	})
	return errors.Join(err, context.Cause(ctx))
}

// forward calls each function that the event wakes, in the table's order.
func (f *Forwarder) forward(ctx context.Context, e events.Event) error {
	subject, body, err := events.Pack(e)
	if err != nil {
		return events.Permanent(err)
	}
	for _, function := range functions.Table {
		if function.WakesOn(e) {
			if _, err := f.call(ctx, http.MethodPost, function.Name, subject, body); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *Forwarder) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	answer, err := f.call(ctx, http.MethodGet, "ready", "", nil)
	if err != nil {
		return err
	}
	var names []string
	_ = json.Unmarshal(answer, &names) // another site's page has none
	for _, function := range functions.Table {
		if !slices.Contains(names, function.Name) {
			return fmt.Errorf("the app at %s lacks the function %s: deploy this release's package", f.base, function.Name)
		}
	}
	return nil
}

// Check says whether the app would take events now.
func (f *Forwarder) Check(ctx context.Context) doctor.Finding {
	if err := f.probe(ctx); err != nil {
		return doctor.Fault("functions", err.Error(), "check --functions-url, --functions-key and the app's logs; events wait meanwhile")
	}
	return doctor.Fine("functions", "hosted at "+f.base)
}

func (f *Forwarder) call(ctx context.Context, method, name, subject string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, f.base+prefix+name, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{keyHeader: {f.key}, subjectHeader: {subject}, "Content-Type": {event.ApplicationCloudEventsJSON}}
	response, err := f.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if response.StatusCode/100 == 2 {
		return answer, err
	}
	var said failure
	_ = json.Unmarshal(answer, &said) // the host's own pages leave just the status
	err = errors.New(strings.TrimSuffix(name+" answered "+response.Status+": "+said.Error, ": "))
	if response.StatusCode == http.StatusUnprocessableEntity {
		return nil, events.Permanent(err)
	}
	return nil, err
}
