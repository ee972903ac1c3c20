package ledger

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/internal/natstest"
)

// BenchmarkStorm sets 10,000 lost attempts of one project, each a release, a charge and a new hold, against as many plain, pipelined writes of the same size.
func BenchmarkStorm(b *testing.B) {
	const jobs = 10_000
	js := natstest.JetStream(b)
	l := open(b, js)
	if _, err := js.CreateStream(b.Context(), jetstream.StreamConfig{Name: "bare"}); err != nil {
		b.Fatal(err)
	}
	fund(b, l, "chem", 1_000_000_000)
	lose := func(round, attempt int) {
		var writers errgroup.Group
		for job := range jobs {
			writers.Go(func() error {
				_, err := l.Settle(b.Context(), holding(eviction(fmt.Sprint(round, "-", job), attempt, 1, uint64(attempt)), attempt+1, 100))
				return err
			})
		}
		must(b, writers.Wait())
	}
	var bare, ours time.Duration
	for round := 0; b.Loop(); round++ {
		lose(round, 1)
		last, err := l.get(b.Context(), fmt.Sprintf("job.%d-0.1", round))
		must(b, err)
		payload := last.raw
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
		lose(round, 2)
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
			storm(b, between, l)
			settle(b, l, second)
			for b.Loop() {
				wantCharges(b, l, "ours", first, second)
			}
		})
	}
}

// fill writes charges for 100 projects straight into the stream, without waiting for each to be synced.
func fill(b *testing.B, entries int) jetstream.JetStream {
	s, err := server.NewServer(&server.Options{DontListen: true, JetStream: true, StoreDir: b.TempDir(), NoSigs: true})
	must(b, err)
	s.Start()
	b.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	s.ReadyForConnections(time.Minute)
	conn, err := nats.Connect("", nats.InProcessServer(s))
	must(b, err)
	b.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
	must(b, err)
	fund(b, open(b, js), "chem", 1000)
	for i := range entries {
		charge := eviction(fmt.Sprint("old", i), 1, 1, 1).Charges[0]
		charge.Project = fmt.Sprint("p", i%100)
		t := Transaction{Version: formatVersion, ID: "job." + charge.Job + ".1", Job: charge.Job, Entries: []Entry{charge.entry(charge.Job)}}
		data, _ := json.Marshal(t)
		_, err := js.PublishAsync(subjectPrefix+t.ID, data, jetstream.WithStallWait(time.Minute))
		must(b, err)
	}
	<-js.PublishAsyncComplete()
	return js
}

// BenchmarkLedgerLength does each thing in turn on a ledger of 1,000 entries and on one of 1,000,000.
func BenchmarkLedgerLength(b *testing.B) {
	var ledgers []*Ledger
	for _, entries := range []int{1000, 1_000_000} {
		l := open(b, fill(b, entries))
		began := time.Now()
		must(b, l.Summarise(b.Context()))
		b.Logf("reading all %d took %s", entries, time.Since(began))
		ledgers = append(ledgers, l)
	}
	jobs := 0
	for name, do := range map[string]func(*testing.B, *Ledger){
		"balance":                  func(b *testing.B, l *Ledger) { tally(b, l) },
		"balance in a new process": func(b *testing.B, l *Ledger) { tally(b, open(b, l.js)) },
		"hold and release": func(b *testing.B, l *Ledger) {
			jobs++
			settle(b, l, holding(Bill{Job: fmt.Sprint("j", jobs), Revision: 1}, 1, 1))
			settle(b, l, Bill{Job: fmt.Sprint("j", jobs), Revision: 2})
		},
	} {
		b.Run(name, func(b *testing.B) {
			var took [2]time.Duration
			for _, l := range ledgers {
				must(b, l.saveSummary(b.Context()))
			}
			for b.Loop() {
				for i, l := range ledgers {
					began := time.Now()
					do(b, l)
					took[i] += time.Since(began)
				}
			}
			b.ReportMetric(took[1].Seconds()/took[0].Seconds(), "x-short")
			b.ReportMetric(took[1].Seconds()*1000/float64(b.N), "ms-long")
		})
	}
}
