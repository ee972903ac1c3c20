package simulation

import (
	"context"
	"reflect"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// server keeps streams in memory. A method that Reprise does not use panics.
type server struct {
	mutex   sync.Mutex
	streams map[string]*storage
	bus     *bus
}

type storage struct {
	config   jetstream.StreamConfig
	messages []*jetstream.RawStreamMsg
	last     map[string]*jetstream.RawStreamMsg
	watchers []*watcher
}

func (s *server) find(name string) *storage {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.streams[name]
}

func (s *server) streamOf(subject string) *storage {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, stream := range s.streams {
		for _, pattern := range stream.config.Subjects {
			if matches(pattern, subject) {
				return stream
			}
		}
	}
	return nil
}

func matches(pattern, subject string) bool {
	for {
		want, wantRest, wantMore := strings.Cut(pattern, ".")
		got, rest, more := strings.Cut(subject, ".")
		switch {
		case want == ">":
			return true
		case want != "*" && want != got || wantMore != more:
			return false
		case !more:
			return true
		}
		pattern, subject = wantRest, rest
	}
}

// link is one process's connection to the server.
type link struct {
	jetstream.JetStream
	*server
	from *process
}

func (l link) do(ctx context.Context, verb, object string, effect func() error) error {
	return l.from.call(ctx, verb, object, func() error {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		return effect()
	})
}

// append stores a message, if the subject's last one is as expected.
func (s *storage) append(subject string, data []byte, expected *uint64) (uint64, error) {
	var last uint64
	if message := s.last[subject]; message != nil {
		last = message.Sequence
	}
	if expected != nil && *expected != last {
		return 0, &jetstream.APIError{Code: 400, ErrorCode: jetstream.JSErrCodeStreamWrongLastSequence}
	}
	message := &jetstream.RawStreamMsg{Subject: subject, Data: data, Sequence: uint64(len(s.messages) + 1)}
	s.messages, s.last[subject] = append(s.messages, message), message
	for _, w := range s.watchers {
		w.offer(message)
	}
	return message.Sequence, nil
}

// applied gives what options come to. Their target is private to the client library.
func applied[Option any](options []Option) reflect.Value {
	target := reflect.New(reflect.TypeFor[Option]().In(0).Elem())
	for _, option := range options {
		reflect.ValueOf(option).Call([]reflect.Value{target})
	}
	return target.Elem()
}

func (l link) Publish(ctx context.Context, subject string, data []byte, options ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	var expected *uint64
	if sequence := applied(options).FieldByName("lastSubjectSeq"); !sequence.IsNil() {
		expected = new(sequence.Elem().Uint())
	}
	ack, stream := new(jetstream.PubAck), l.streamOf(subject)
	return ack, l.do(ctx, "publish", subject, func() (err error) {
		ack.Sequence, err = stream.append(subject, data, expected)
		return err
	})
}

func (l link) PublishMsg(ctx context.Context, message *nats.Msg, _ ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	return new(jetstream.PubAck), l.bus.publish(ctx, l.from, message)
}

func (l link) Conn() *nats.Conn { return silentConn }

// silentConn takes subscriptions and reaches nothing, so no heartbeat is ever heard.
var silentConn, _ = nats.Connect("", nats.InProcessServer(noServer{}), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.SkipHostLookup())

func (l link) Consumer(_ context.Context, stream, _ string) (jetstream.Consumer, error) {
	info := new(jetstream.ConsumerInfo)
	if stream == "REPRISE_EVENTS" {
		info.NumAckPending = int(l.bus.backlog.Load())
	}
	return consumer{info: info}, nil
}

func (l link) CreateStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	l.mutex.Lock()
	l.streams[config.Name] = &storage{config: config, last: map[string]*jetstream.RawStreamMsg{}}
	l.mutex.Unlock()
	return l.Stream(ctx, config.Name)
}

func (l link) Stream(_ context.Context, name string) (jetstream.Stream, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	stored := l.streams[name]
	if stored == nil {
		return nil, jetstream.ErrStreamNotFound
	}
	return stream{link: l, stored: stored, length: uint64(len(stored.messages))}, nil
}

func (l link) ObjectStore(context.Context, string) (jetstream.ObjectStore, error) {
	return nil, jetstream.ErrBucketNotFound
}

type stream struct {
	jetstream.Stream
	link   link
	stored *storage
	length uint64
}

func (s stream) CachedInfo() *jetstream.StreamInfo {
	return &jetstream.StreamInfo{Config: s.stored.config, State: jetstream.StreamState{Msgs: s.length, LastSeq: s.length}}
}

func (s stream) Info(ctx context.Context, options ...jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	filter, info := applied(options).FieldByName("SubjectFilter").String(), s.CachedInfo()
	info.State.Subjects = map[string]uint64{}
	return info, s.link.do(ctx, "list", filter, func() error {
		info.State.LastSeq = uint64(len(s.stored.messages))
		for subject := range s.stored.last {
			if filter != "" && matches(filter, subject) {
				info.State.Subjects[subject] = 1
			}
		}
		return nil
	})
}

func (s stream) Purge(ctx context.Context, options ...jetstream.StreamPurgeOpt) error {
	subject := applied(options).FieldByName("Subject").String()
	return s.link.do(ctx, "purge", subject, func() error { delete(s.stored.last, subject); return nil })
}

func (s stream) GetLastMsgForSubject(ctx context.Context, subject string) (message *jetstream.RawStreamMsg, err error) {
	err = s.link.do(ctx, "get", subject, func() error {
		if message = s.stored.last[subject]; message == nil {
			return jetstream.ErrMsgNotFound
		}
		return nil
	})
	return message, err
}

func (s stream) GetMsg(ctx context.Context, sequence uint64, _ ...jetstream.GetMsgOpt) (message *jetstream.RawStreamMsg, err error) {
	err = s.link.do(ctx, "get", s.stored.config.Name, func() error {
		// A bucket keeps only the last value of each key, and is always read with a filter that skips the gaps.
		for _, message = range s.stored.messages[min(int(sequence)-1, len(s.stored.messages)):] {
			if s.stored.last[message.Subject] == message {
				return nil
			}
		}
		return jetstream.ErrMsgNotFound
	})
	return message, err
}

func (s stream) OrderedConsumer(_ context.Context, config jetstream.OrderedConsumerConfig) (jetstream.Consumer, error) {
	return consumer{info: new(jetstream.ConsumerInfo), cursor: &cursor{stream: s, next: config.OptStartSeq}}, nil
}

func (s stream) DeleteConsumer(context.Context, string) error { return nil }

type consumer struct {
	jetstream.Consumer
	info   *jetstream.ConsumerInfo
	cursor *cursor
}

func (c consumer) CachedInfo() *jetstream.ConsumerInfo { return c.info }

func (c consumer) Messages(...jetstream.PullMessagesOpt) (jetstream.MessagesContext, error) {
	return c.cursor, nil
}

type cursor struct {
	jetstream.MessagesContext
	stream stream
	next   uint64
}

func (c *cursor) Stop() {}

func (c *cursor) Next(...jetstream.NextOpt) (jetstream.Msg, error) {
	raw, err := c.stream.GetMsg(context.Background(), c.next)
	c.next++
	return delivered{raw: raw}, err
}

type delivered struct {
	jetstream.Msg
	raw *jetstream.RawStreamMsg
}

func (d delivered) Data() []byte { return d.raw.Data }

func (d delivered) Metadata() (*jetstream.MsgMetadata, error) {
	return &jetstream.MsgMetadata{Sequence: jetstream.SequencePair{Stream: d.raw.Sequence}}, nil
}
