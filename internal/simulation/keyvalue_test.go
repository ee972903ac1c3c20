package simulation

import (
	"context"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

type noServer struct{}

func (noServer) InProcessConn() (net.Conn, error) { return nil, errNoAnswer }

func (l link) CreateKeyValue(ctx context.Context, config jetstream.KeyValueConfig) (jetstream.KeyValue, error) {
	if _, err := l.CreateStream(ctx, jetstream.StreamConfig{Name: "KV_" + config.Bucket}); err != nil {
		return nil, err
	}
	return l.KeyValue(ctx, config.Bucket)
}

func (l link) KeyValue(_ context.Context, name string) (jetstream.KeyValue, error) {
	stored := l.find("KV_" + name)
	if stored == nil {
		return nil, jetstream.ErrBucketNotFound
	}
	return &bucket{name: name, prefix: "$KV." + name + ".", stream: stream{link: l, stored: stored}}, nil
}

type bucket struct {
	jetstream.KeyValue
	name, prefix string
	stream       stream
}

func (b *bucket) Bucket() string { return b.name }

func (b *bucket) Get(ctx context.Context, key string) (jetstream.KeyValueEntry, error) {
	message, err := b.stream.GetLastMsgForSubject(ctx, b.prefix+key)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		err = jetstream.ErrKeyNotFound
	}
	return entry{key: key, raw: message}, err
}

func (b *bucket) Put(ctx context.Context, key string, value []byte) (uint64, error) {
	return b.write(ctx, key, value, nil)
}

func (b *bucket) Update(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	return b.write(ctx, key, value, &revision)
}

func (b *bucket) write(ctx context.Context, key string, value []byte, expected *uint64) (revision uint64, err error) {
	err = b.stream.link.do(ctx, "write", b.prefix+key, func() (err error) {
		if revision, err = b.stream.stored.append(b.prefix+key, value, expected); err != nil {
			return errors.Join(err, jetstream.ErrKeyRevisionMismatch)
		}
		return nil
	})
	return revision, err
}

// WatchAll passes on later writes in order, each after a lag.
func (b *bucket) WatchAll(ctx context.Context, _ ...jetstream.WatchOpt) (jetstream.KeyWatcher, error) {
	w := &watcher{ctx: ctx, queue: make(chan *jetstream.RawStreamMsg, 256), updates: make(chan jetstream.KeyValueEntry)}
	go func() {
		defer close(w.updates)
		for {
			select {
			case <-ctx.Done():
				return
			case message := <-w.queue:
				if p := b.stream.link.from; p != nil {
					sleep(ctx, between(p.dice.about("lag", message.Subject), time.Microsecond, 5*time.Millisecond))
				}
				w.updates <- entry{key: strings.TrimPrefix(message.Subject, b.prefix), raw: message}
			}
		}
	}()
	return w, b.stream.link.do(ctx, "watch", b.name, func() error {
		b.stream.stored.watchers = append(b.stream.stored.watchers, w)
		return nil
	})
}

type watcher struct {
	ctx     context.Context
	queue   chan *jetstream.RawStreamMsg
	updates chan jetstream.KeyValueEntry
}

func (w *watcher) offer(message *jetstream.RawStreamMsg) {
	select {
	case w.queue <- message:
	case <-w.ctx.Done():
	}
}

func (w *watcher) Updates() <-chan jetstream.KeyValueEntry { return w.updates }
func (w *watcher) Stop() error                             { return nil }

type entry struct {
	jetstream.KeyValueEntry
	key string
	raw *jetstream.RawStreamMsg
}

func (e entry) Key() string      { return e.key }
func (e entry) Value() []byte    { return e.raw.Data }
func (e entry) Revision() uint64 { return e.raw.Sequence }
