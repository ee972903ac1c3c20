package ledger

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprise/reprise/internal/natstest"
)

// BenchmarkStorm sets 10,000 settlements against as many plain, pipelined writes of the same size.
func BenchmarkStorm(b *testing.B) {
	const jobs = 10_000
	js := natstest.JetStream(b)
	l := open(b, js)
	if _, err := js.CreateStream(b.Context(), jetstream.StreamConfig{Name: "bare"}); err != nil {
		b.Fatal(err)
	}
	payload, _ := json.Marshal(Transaction{Entries: []Entry{eviction("j", 1, 1, 1).Charges[0].entry("job.j.1.charge.1")}})
	var bare, ours time.Duration
	for round := 0; b.Loop(); round++ {
		began := time.Now()
		acks := make([]jetstream.PubAckFuture, jobs)
		for i := range acks {
			var err error
			if acks[i], err = js.PublishAsync("bare", payload, jetstream.WithStallWait(time.Minute)); err != nil {
				b.Fatal(err)
			}
		}
		for _, ack := range acks {
			select {
			case <-ack.Ok():
			case err := <-ack.Err():
				b.Fatal(err)
			}
		}
		bare += time.Since(began)
		began = time.Now()
		storm(b, fmt.Sprint(round, "-"), jobs, l)
		ours += time.Since(began)
	}
	b.ReportMetric(ours.Seconds()/bare.Seconds(), "x-bare")
	b.ReportMetric(float64(jobs*b.N)/ours.Seconds(), "settlements/s")
}

// BenchmarkJobCharges reads a job whose two attempts lie at the two ends of the ledger.
func BenchmarkJobCharges(b *testing.B) {
	for _, between := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(between), func(b *testing.B) {
			l := open(b, natstest.JetStream(b))
			first, second := eviction("ours", 1, 5, 1), eviction("ours", 2, 5, 2)
			settle(b, l, first)
			storm(b, "j", between, l)
			settle(b, l, second)
			for b.Loop() {
				wantCharges(b, l, "ours", first, second)
			}
		})
	}
}
