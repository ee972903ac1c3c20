package events

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// BeatInterval is how often an agent shows that its node is alive.
const BeatInterval = time.Second

// Heartbeats are not stored: only the last one matters.
const beatPrefix = "reprise.beat."

// NodeLink is an agent's connection to the bus.
type NodeLink struct {
	node string
	js   jetstream.JetStream
}

// DialNode connects as the agent of one node.
func DialNode(url, node string, options ...nats.Option) (*NodeLink, error) {
	conn, err := nats.Connect(url, append(options,
		nats.CustomInboxPrefix(nodeInbox(node)),
		// A heartbeat kept through an outage would speak for the wrong moment.
		nats.NoReconnect(),
		// A publish that is denied only times out; the reason comes here.
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { slog.Warn("NATS", "error", err) }),
	)...)
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn)
	return &NodeLink{node, js}, err
}

// Beat sends one heartbeat.
func (l *NodeLink) Beat() error { return l.js.Conn().Publish(beatPrefix+Token(l.node), nil) }

// Publish stores an event about this node.
func (l *NodeLink) Publish(ctx context.Context, kind Type, at time.Time, data Node) error {
	return publish(ctx, l.js, New(ctx, Sender{Agent, l.node}, kind, l.node, at, data))
}

// Close ends the connection.
func (l *NodeLink) Close() { l.js.Conn().Close() }

// Heartbeats knows when each node's agent was last heard.
type Heartbeats struct{ last sync.Map }

// Heartbeats listens until ctx ends.
func (b *Bus) Heartbeats(ctx context.Context) (*Heartbeats, error) {
	beats := new(Heartbeats)
	subscription, err := b.js.Conn().Subscribe(beatPrefix+"*", func(message *nats.Msg) {
		beats.last.Store(strings.TrimPrefix(message.Subject, beatPrefix), time.Now())
	})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() })
	return beats, nil
}

// Last is the time of the node's last heartbeat, or zero.
func (h *Heartbeats) Last(node string) time.Time {
	heard, _ := h.last.Load(Token(node))
	at, _ := heard.(time.Time)
	return at
}
