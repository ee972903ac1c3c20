package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reprise/reprise/charging"
	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/functions"
	"github.com/reprise/reprise/internal/await"
	"github.com/reprise/reprise/internal/natstest"
	"github.com/reprise/reprise/requeue"
)

var (
	fromScheduler = events.Sender{Role: events.Scheduler}
	dawn          = time.Date(2027, 3, 1, 6, 0, 0, 0, time.UTC)
)

func finished(key string) events.Event {
	return events.New(context.Background(), fromScheduler, events.JobEnded, key, dawn, requeue.Observation{
		Submission: requeue.Submission{Seen: dawn, Owner: "ada"},
		Attempts: []requeue.Sighting{{
			Number: 1, Seen: dawn, Partition: hbv3, Nodes: []string{"n1"}, Started: dawn.Add(-time.Hour), Ended: dawn, Exit: requeue.Completed, Last: true,
		}},
	})
}

func isCharged(ctx context.Context, env functions.Env, key string) bool {
	charges := must(env.Ledger.JobCharges(ctx, key))
	return len(charges) == 1 && charges[0].Charge.Payer == charging.Project && charges[0].Charge.Cost == costOf(hbv3, 1, time.Hour)
}

// On the real server: more poison than there are handlers, ahead of a good event.
func TestPoisonBlocksNoOtherEvent(t *testing.T) {
	ctx, js := t.Context(), natstest.JetStream(t)
	env := must(functions.Open(ctx, js, site))
	env.Bus.Redelivery = time.Hour // what fails stays undone for as long as the test runs
	must(must(js.KeyValue(ctx, "reprise_jobs")).Put(ctx, "6.=.6", []byte("{damaged")))
	const each = 100
	for i := range each {
		must(js.Publish(ctx, "reprise.scheduler.=.job.ended", []byte(strings.Repeat("[", 1000*i))))
		must(0, env.Bus.Publish(ctx, finished("6-6"), events.New(ctx, fromScheduler, events.JobEnded, fmt.Sprint(i, "-7"), dawn, "no observation")))
	}
	must(0, env.Bus.Publish(ctx, finished("1-1")))

	stopped := make(chan error)
	go func() { stopped <- env.Host(ctx) }()
	t.Cleanup(func() { <-stopped })
	await.That(t, "the good event's charge", func() bool { return isCharged(ctx, env, "1-1") })
	await.That(t, "the dead letters", func() bool { return len(must(env.Bus.DeadLetters(ctx, 1000))) == 2*each })
}

// No event's data makes a function panic, or leaves a record that stops the sweep or another job's charge.
func FuzzEventData(f *testing.F) {
	kinds := append([]events.Type{events.JobEnded, events.JobUpdated, events.AttemptReported, events.HealthReported}, events.NodeTypes...)
	for kind := range kinds {
		for _, data := range []string{
			string(finished("2-2").Cloud.Data()), `{"attempt":3,"work":{"yield":"continued"}}`, `{"submission":{"seen":"2027-03-01T00:00:00Z"}}`,
			`{"deadline":"9999-12-31T23:59:59Z","margin":-1,"partition":"x","vm":"hc","identity":{"resource":"r"}}`,
			`{"submission":{"requeue":true},"attempts":[{"number":9223372036854775807,"seen":"2027-03-01T00:00:00Z","exit":"node-lost"}]}`,
		} {
			f.Add(uint8(kind), []byte(data))
		}
	}
	f.Fuzz(func(t *testing.T, kind uint8, data []byte) {
		if !json.Valid(data) {
			return
		}
		ctx, js := t.Context(), inMemory()
		js.bus = &bus{world: &world{dice: &dice{rolls: map[uint64]uint64{}}}}
		env := must(functions.Open(ctx, js, site))
		what, from, subject := kinds[int(kind)%len(kinds)], fromScheduler, "n1"
		if !strings.HasPrefix(what.Short(), "node.") {
			subject = "2-2"
		}
		if what == events.AttemptReported {
			from = events.Sender{Role: events.Job, Name: subject}
		}
		_ = env.Dispatch(ctx, events.New(ctx, from, what, subject, dawn, json.RawMessage(data))) // it may be refused
		_ = sweep().Call(ctx, env, events.Event{})                                               // and so may its job
		if err := env.Dispatch(ctx, finished("1-1")); err != nil || !isCharged(ctx, env, "1-1") {
			t.Fatal("the next job is not charged:", err)
		}
	})
}
