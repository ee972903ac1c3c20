package wrapper

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise/reprise/checkpoint/store"
)

// store returns the granted store, which follows the grant as it is renewed.
func (s *service) store(ctx context.Context, patience time.Duration) (store.Store, error) {
	select {
	case <-s.briefed:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(max(patience, time.Millisecond)):
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch {
	case s.granted != nil:
		return renewed{s}, nil
	case s.trouble != nil:
		return nil, fmt.Errorf("%w: there is no --store, and no grant: %w", store.ErrUnreachable, s.trouble)
	}
	return nil, errors.New("the service granted no usable store; give one with --store")
}

// renewed is the store of the service's latest grant.
type renewed struct{ service *service }

func (r renewed) current() store.Store {
	r.service.mutex.Lock()
	defer r.service.mutex.Unlock()
	return r.service.granted
}

func (r renewed) Create(ctx context.Context, key string, data []byte) error {
	return r.current().Create(ctx, key, data)
}

func (r renewed) Read(ctx context.Context, key string, offset int64, p []byte) error {
	return r.current().Read(ctx, key, offset, p)
}

func (r renewed) List(ctx context.Context, prefix string) ([]store.Object, error) {
	return r.current().List(ctx, prefix)
}

func (r renewed) Delete(ctx context.Context, key string) error { return r.current().Delete(ctx, key) }

func (r renewed) Remote() bool { return r.current().Remote() }

func (r renewed) String() string { return r.current().String() }
