// Package natstest starts a real NATS server for a test.
package natstest

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprise/reprise/events/embedded"
)

// JetStream returns a fresh, empty JetStream that lasts as long as the test.
func JetStream(t testing.TB) jetstream.JetStream {
	t.Helper()
	server, err := embedded.Start(embedded.Config{Folder: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	conn, err := server.Connect()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	if err != nil {
		t.Fatal(err)
	}
	return js
}
