package events

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// Nodes write to a stream of their own: message ids are shared across a stream,
// so a node could otherwise suppress the scheduler's events, or crowd them out.
const (
	trustedStream = "REPRISE_EVENTS"
	nodeStream    = "REPRISE_NODES"
	deadStream    = "REPRISE_DEAD"
)

const (
	agentPrefix   = "reprise." + string(Agent) + "."
	relayedPrefix = "reprise.relayed."
	inboxPrefix   = "_NODE."
)

const (
	day = 24 * time.Hour
	// inFlight is how many events are published, or handled, at once.
	inFlight = 64
)

var eventStreams = []string{trustedStream, nodeStream}

// Bus publishes events and delivers each at least once.
type Bus struct {
	js jetstream.JetStream
	// Redelivery is the wait before an event's second delivery. It doubles for each later one.
	Redelivery time.Duration
}

// Open makes the streams that do not exist yet.
func Open(ctx context.Context, js jetstream.JetStream) (*Bus, error) {
	trusted := []string{relayedPrefix + ">"}
	for _, role := range []Role{Scheduler, Cloud, Admin, Job, Service} {
		trusted = append(trusted, "reprise."+string(role)+".>")
	}
	for _, config := range []jetstream.StreamConfig{
		{Name: trustedStream, Subjects: trusted, MaxAge: 14 * day},
		{
			Name: nodeStream, Subjects: []string{agentPrefix + ">"}, MaxAge: 14 * day, MaxMsgsPerSubject: 1000, MaxMsgSize: 64 << 10,
			// NATS sends an acknowledgement wherever the publisher asks, even into the ledger.
			// So a node gets none, but a receipt at an address that it cannot choose.
			NoAck: true, RePublish: &jetstream.RePublish{Source: agentPrefix + "*.>", Destination: inboxPrefix + "{{wildcard(1)}}.>", HeadersOnly: true},
		},
		{Name: deadStream, Subjects: []string{deadSubject}, MaxAge: 90 * day, MaxMsgs: 100_000},
	} {
		// An existing stream is left as it is, with whatever replicas its operator gave it.
		if _, err := js.Stream(ctx, config.Name); err == nil {
			continue
		}
		if _, err := js.CreateStream(ctx, config); err != nil {
			return nil, fmt.Errorf("creating the stream %s: %w", config.Name, err)
		}
	}
	return &Bus{js, 250 * time.Millisecond}, nil
}

// Publish returns once all the events are stored. After an error, publish them again.
func (b *Bus) Publish(ctx context.Context, events ...Event) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for _, e := range events {
		group.Go(func() error { return publish(ctx, b.js, e) })
	}
	return group.Wait()
}

func publish(ctx context.Context, js jetstream.JetStream, e Event) error {
	message, err := encode(e)
	if err != nil {
		return err
	}
	message.Subject = acknowledged(message.Subject)
	if _, err := js.PublishMsg(ctx, message); err != nil {
		return fmt.Errorf("publishing %s: %w", e.Type(), err)
	}
	return nil
}

// acknowledged gives the subject on which the service stores an event. It differs for one that is an agent's.
func acknowledged(subject string) string {
	if strings.HasPrefix(subject, agentPrefix) {
		return relayedPrefix + subject
	}
	return subject
}

// Tail shows the events stored since the given time, then new ones, until ctx ends.
// It calls show from one goroutine for each stream.
func (b *Bus) Tail(ctx context.Context, since time.Time, show func(Event)) error {
	for _, stream := range eventStreams {
		consumer, err := b.js.OrderedConsumer(ctx, stream, jetstream.OrderedConsumerConfig{
			DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: &since,
		})
		if err != nil {
			return err
		}
		consuming, err := consumer.Consume(func(message jetstream.Msg) {
			if e, err := decode(message.Subject(), message.Data()); err == nil {
				show(e)
			}
		})
		if err != nil {
			return err
		}
		defer consuming.Stop()
	}
	<-ctx.Done()
	return nil
}
