package records

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprise/reprise/requeue"
)

// Census is this process's copy of the open jobs. It is only a shortcut:
// whoever acts on a job reads its record again.
type Census struct {
	of    *Jobs
	mutex sync.Mutex
	jobs  map[string]*requeue.Job // by path
	// unread lists the jobs that were open at the start and are still to be copied.
	// Every write up to position, in the bucket made at that time, has been taken in.
	unread   []string
	position uint64
	made     time.Time
}

// Take returns the open jobs, and any that have finished but are not closed yet. Callers share them, and must
// not change them. It reads only what was written since the last call, and goes on from one that was cut short.
func (c *Census) Take(ctx context.Context) ([]*requeue.Job, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	all := &c.of.all
	info, err := all.info(ctx)
	if err != nil {
		return nil, err
	}
	if c.jobs == nil || !info.Created.Equal(c.made) || info.State.LastSeq < c.position {
		if c.unread, err = c.of.open.keys(ctx, ">"); err != nil {
			return nil, err
		}
		c.jobs, c.position, c.made = map[string]*requeue.Job{}, info.State.LastSeq, info.Created
	}
	for ; len(c.unread) > 0; c.unread = c.unread[1:] {
		if entry, err := all.kv.Get(ctx, c.unread[0]); err == nil {
			c.note(entry.Key(), entry.Value())
		} else if !errors.Is(err, jetstream.ErrKeyNotFound) {
			return nil, err
		}
	}
	c.unread = nil
	for message, err := range since(ctx, all.stream, c.position, info.State.LastSeq) {
		if err != nil {
			return nil, err
		}
		c.note(strings.TrimPrefix(message.Subject, all.subject("")), message.Data)
		c.position = message.Sequence
	}
	return c.list(ctx)
}

// note passes over a record that it cannot read, which must not hold up the other jobs.
func (c *Census) note(key string, value []byte) {
	job, err := decode[requeue.Job](key, value)
	if err != nil {
		slog.Error("a record is ignored", "error", err)
		delete(c.jobs, key)
		return
	}
	c.jobs[key] = &job
}

func (c *Census) list(ctx context.Context) ([]*requeue.Job, error) {
	jobs := make([]*requeue.Job, 0, len(c.jobs))
	for _, key := range slices.Sorted(maps.Keys(c.jobs)) {
		if !c.jobs[key].Open(c.of.rules) {
			if _, err := c.of.open.kv.Get(ctx, key); errors.Is(err, jetstream.ErrKeyNotFound) {
				delete(c.jobs, key)
				continue
			} else if err != nil {
				return nil, err
			}
		}
		jobs = append(jobs, c.jobs[key])
	}
	return jobs, nil
}
