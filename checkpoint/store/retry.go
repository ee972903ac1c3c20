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

// slowLink, in bytes a second, sets how long a transfer may take before it counts as stalled.
const slowLink = 256 << 10

// Retrying returns a store that repeats each call for as long as patience while s is unreachable.
func Retrying(s Store, patience time.Duration) Store { return retrying{s, patience} }

type retrying struct {
	Store
	patience time.Duration
}

func (r retrying) do(ctx context.Context, size int, call func(context.Context) error) error {
	transfer := time.Duration(size/slowLink) * time.Second
	limit := max(r.patience, 5*time.Second) + transfer
	// A large transfer that stalls is tried twice more, with longer each time, even after patience has run out.
	stalls, waits := 0, backoff.Within(r.patience+min(transfer, r.patience), 50*time.Millisecond, 2*time.Second)
	stalled := false
	err := retry.Do(ctx, func(attempt uint64) (time.Duration, bool) {
		wait, stop := waits(attempt)
		return max(wait, 0), stop && (!stalled || transfer == 0 || stalls > 2)
	}, func(context.Context) error {
		try, cancel := context.WithTimeout(ctx, limit<<(2*stalls))
		defer cancel()
		err := call(try)
		if stalled = err != nil && try.Err() != nil; stalled {
			stalls, err = stalls+1, fmt.Errorf("%w: %s gave no answer in %s; check the address and the network", ErrUnreachable, r.Store, limit)
		}
		if errors.Is(err, ErrUnreachable) {
			return retry.RetryableError(err)
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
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
