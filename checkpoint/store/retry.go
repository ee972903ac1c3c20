package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sethvargo/go-retry"

	"github.com/reprise/reprise/checkpoint/internal/backoff"
)

// slowestLink, in bytes a second, sets how long one transfer may take before it counts as stalled.
const slowestLink = 32 << 10

// Retrying returns a store that repeats each call for as long as patience while s is unreachable.
func Retrying(s Store, patience time.Duration) Store { return retrying{s, patience} }

type retrying struct {
	Store
	patience time.Duration
}

func (r retrying) do(ctx context.Context, size int, call func(context.Context) error) error {
	limit := max(r.patience, 5*time.Second) + time.Duration(size/slowestLink)*time.Second
	return retry.Do(ctx, backoff.Within(r.patience, 50*time.Millisecond, 2*time.Second), func(context.Context) error {
		try, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		switch err := call(try); {
		case err != nil && ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, context.DeadlineExceeded):
			return retry.RetryableError(fmt.Errorf("%w: %s gave no answer in %s", ErrUnreachable, r.Store, limit))
		case errors.Is(err, ErrUnreachable):
			return retry.RetryableError(err)
		default:
			return err
		}
	})
}

func (r retrying) prepare(ctx context.Context) error {
	return r.do(ctx, 0, func(ctx context.Context) error { return Prepare(ctx, r.Store) })
}

func (r retrying) Create(ctx context.Context, key string, data []byte) error {
	tries := 0
	return r.do(ctx, len(data), func(ctx context.Context) error {
		tries++
		err := r.Store.Create(ctx, key, data)
		if tries == 1 || !errors.Is(err, ErrExists) {
			return err
		}
		// An earlier try may have succeeded with only its answer lost.
		stored := make([]byte, len(data))
		if err := r.Store.Read(ctx, key, 0, stored); errors.Is(err, ErrUnreachable) || err == nil && bytes.Equal(stored, data) {
			return err
		}
		return ErrExists
	})
}

func (r retrying) Read(ctx context.Context, key string, offset int64, p []byte) error {
	return r.do(ctx, len(p), func(ctx context.Context) error { return r.Store.Read(ctx, key, offset, p) })
}

func (r retrying) List(ctx context.Context, prefix string) (objects []Object, err error) {
	err = r.do(ctx, 0, func(ctx context.Context) (err error) {
		objects, err = r.Store.List(ctx, prefix)
		return err
	})
	return objects, err
}

func (r retrying) Delete(ctx context.Context, key string) error {
	return r.do(ctx, 0, func(ctx context.Context) error { return r.Store.Delete(ctx, key) })
}
