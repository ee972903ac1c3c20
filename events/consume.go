package events

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

const (
	consumerName  = "functions"
	maxDeliveries = 10
	handleTimeout = 20 * time.Second
	// abandonedAfter is how long an event, or a request for events, stays with a process or server that has fallen silent.
	abandonedAfter = 10 * time.Second
)

// Handler handles one event. It may get an event twice, and events in any order.
type Handler func(context.Context, Event) error

// Consume shares the events with any other consumers until ctx ends. An event
// whose handler fails is delivered again, and in the end becomes a dead letter.
func (b *Bus) Consume(ctx context.Context, handle Handler) error {
	var streams, handlers errgroup.Group
	handlers.SetLimit(inFlight)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for _, stream := range eventStreams {
		streams.Go(func() error {
			defer stop()
			err := b.pull(ctx, stream, func(message jetstream.Msg) {
				handlers.Go(func() error { b.deliver(ctx, message, handle); return nil })
			})
			if ctx.Err() != nil {
				err = nil
			}
			return err
		})
	}
	return errors.Join(streams.Wait(), handlers.Wait())
}

func (b *Bus) pull(ctx context.Context, stream string, take func(jetstream.Msg)) error {
	// The server's own limit on deliveries is left off: it would drop the event without a reason.
	consumer, err := b.js.CreateOrUpdateConsumer(ctx, stream, jetstream.ConsumerConfig{
		Durable: consumerName, AckWait: abandonedAfter,
	})
	if err != nil {
		return err
	}
	consuming, err := consumer.Consume(take, jetstream.PullMaxMessages(inFlight), jetstream.PullExpiry(abandonedAfter/2), jetstream.PullHeartbeat(abandonedAfter/5))
	if err != nil {
		return err
	}
	closed := consuming.Closed()
	select {
	case <-ctx.Done():
		consuming.Drain() // hands back what was fetched, rather than leaving it to time out
		select {
		case <-closed:
		case <-time.After(time.Second): // NATS is away
		}
		return nil
	case <-closed:
		return fmt.Errorf("NATS stopped delivering %s", stream)
	}
}

// deliver ignores failures to acknowledge: the event is then delivered again.
func (b *Bus) deliver(ctx context.Context, message jetstream.Msg, handle Handler) {
	meta, err := message.Metadata()
	if err != nil {
		return
	}
	release := keep(message)
	err = attempt(ctx, message, meta.NumDelivered, handle)
	release()
	switch {
	case err == nil:
		_ = message.Ack()
	case ctx.Err() != nil:
		_ = message.Nak()
	case IsPermanent(err) || meta.NumDelivered >= maxDeliveries:
		slog.Error("an event became a dead letter; see `reprise events dead`", "subject", message.Subject(), "reason", err)
		if b.bury(ctx, message, meta, err) == nil {
			_ = message.Term()
		}
	default:
		slog.Warn("an event will be delivered again", "subject", message.Subject(), "reason", err)
		_ = message.NakWithDelay(b.Redelivery << (meta.NumDelivered - 1))
	}
}

// keep tells NATS, until release is called, that a slow handler is still at work.
func keep(message jetstream.Msg) (release func()) {
	released := make(chan struct{})
	go func() {
		for {
			select {
			case <-released:
				return
			case <-time.After(abandonedAfter / 3):
				_ = message.InProgress()
			}
		}
	}()
	return func() { close(released) }
}

func attempt(ctx context.Context, message jetstream.Msg, delivery uint64, handle Handler) (err error) {
	if delivery > maxDeliveries {
		return errors.New("no handler finished with it, so it may be what stops them")
	}
	e, err := decode(message.Subject(), message.Data())
	if err != nil {
		return Permanent(err)
	}
	defer func() {
		if fault := recover(); fault != nil {
			err = Permanent(fmt.Errorf("the handler panicked: %v", fault))
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, handleTimeout)
	defer cancel()
	return handle(ctx, e)
}

// Backlog counts the events that are stored but not yet handled.
func (b *Bus) Backlog(ctx context.Context) (int, error) {
	waiting := 0
	for _, name := range eventStreams {
		consumer, err := b.js.Consumer(ctx, name, consumerName)
		if errors.Is(err, jetstream.ErrConsumerNotFound) {
			stream, err := b.js.Stream(ctx, name)
			if err != nil {
				return 0, err
			}
			waiting += int(stream.CachedInfo().State.Msgs)
			continue
		}
		if err != nil {
			return 0, err
		}
		waiting += int(consumer.CachedInfo().NumPending) + consumer.CachedInfo().NumAckPending
	}
	return waiting, nil
}
