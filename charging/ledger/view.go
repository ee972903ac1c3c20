package ledger

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	summaryBucket = "reprise_books"
	// summaryName changes with the layout of Books. A summary is only a shortcut, so none need be read.
	summaryName = "summary.1"
	// summaryEvery is how many transactions may follow the summary before it is renewed.
	summaryEvery = 1000
)

// follower keeps this process's copy of the books.
type follower struct {
	// reading is held by the one caller that reads the ledger for all who wait.
	reading chan struct{}
	// begun counts the readings, and finished is the last that succeeded.
	begun      atomic.Uint64
	finished   uint64
	summarised atomic.Uint64

	mutex sync.RWMutex
	books *Books
}

// View shows the books with every transaction written before the call.
// Its cost follows what is new, not the ledger's length. The caller must keep no map of theirs.
func (l *Ledger) View(ctx context.Context, look func(*Books)) error {
	if err := l.catchUp(ctx); err != nil {
		return fmt.Errorf("read the ledger: %w", err)
	}
	l.mutex.RLock()
	defer l.mutex.RUnlock()
	look(l.books)
	return nil
}

// Glance is View without the round trip: it may lack the latest transactions of other processes.
func (l *Ledger) Glance(ctx context.Context, look func(*Books)) error {
	l.mutex.RLock()
	if l.books == nil {
		l.mutex.RUnlock()
		return l.View(ctx, look)
	}
	defer l.mutex.RUnlock()
	look(l.books)
	return nil
}

func (l *Ledger) catchUp(ctx context.Context) error {
	before := l.begun.Load()
	select {
	case l.reading <- struct{}{}:
		defer func() { <-l.reading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if l.finished > before {
		return nil // a reading that began after this call has served it too
	}
	reading, books := l.begun.Add(1), l.books
	if books == nil {
		books = l.loadSummary(ctx)
	}
	var broken error
	err := l.scan(ctx, books.Position, func(t Transaction) bool {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		broken = books.Apply(t)
		return broken == nil
	})
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if broken != nil {
		l.books = nil
		return broken
	}
	if err == nil {
		l.books, l.finished = books, reading
	}
	return err
}

// summary is the books at a position. Posted tells this ledger from another of that length.
type summary struct {
	Books  *Books
	Posted time.Time
}

// loadSummary falls back on empty books, from which the whole ledger is read.
func (l *Ledger) loadSummary(ctx context.Context) *Books {
	s := summary{Books: NewBooks()}
	store, err := l.js.ObjectStore(ctx, summaryBucket)
	if err != nil {
		return s.Books
	}
	data, err := store.GetBytes(ctx, summaryName)
	if err != nil || gob.NewDecoder(bytes.NewReader(data)).Decode(&s) != nil {
		return NewBooks()
	}
	if last, err := l.at(ctx, s.Books.Position); err != nil || !last.Posted.Equal(s.Posted) {
		return NewBooks()
	}
	l.summarised.Store(s.Books.Position)
	return s.Books
}

// Summarise stores the books once enough is new, so that a process need not read the whole ledger to start.
func (l *Ledger) Summarise(ctx context.Context) error {
	var position uint64
	if err := l.View(ctx, func(b *Books) { position = b.Position }); err != nil || position < l.summarised.Load()+summaryEvery {
		return err
	}
	return l.saveSummary(ctx)
}

func (l *Ledger) saveSummary(ctx context.Context) (failed error) {
	var data bytes.Buffer
	var position uint64
	err := l.View(ctx, func(b *Books) {
		var last Transaction
		if last, failed = l.at(ctx, b.Position); failed == nil {
			position, failed = b.Position, gob.NewEncoder(&data).Encode(summary{b, last.Posted})
		}
	})
	if err = errors.Join(err, failed); err != nil {
		return err
	}
	store, err := l.js.ObjectStore(ctx, summaryBucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		store, err = l.js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: summaryBucket})
	}
	if err == nil {
		_, err = store.Put(ctx, jetstream.ObjectMeta{Name: summaryName}, &data)
	}
	if err != nil {
		return fmt.Errorf("store the ledger's summary: %w", err)
	}
	l.summarised.Store(position)
	return nil
}
