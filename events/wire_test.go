package events

import (
	"context"
	"testing"
	"time"
)

func FuzzDecode(f *testing.F) {
	message, err := encode(New(context.Background(), Sender{Agent, "v3-1"}, NodeEvicted, "v3-1", time.Unix(1, 0), Node{Reason: "gone"}))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(message.Subject, message.Data)
	f.Add("reprise.job", []byte("null"))
	f.Fuzz(func(t *testing.T, subject string, body []byte) {
		e, err := decode(subject, body)
		if err == nil && e.Sender.Role == Agent && e.Sender.Name != e.Subject() {
			t.Errorf("%v spoke for %q", e.Sender, e.Subject())
		}
	})
}
