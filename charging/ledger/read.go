package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// readPatience is how long a scan waits for the next transaction, which is known to exist.
const readPatience = 30 * time.Second

// JobEntries returns a job's entries, oldest first. Its cost follows that job, not the ledger's length.
func (l *Ledger) JobEntries(ctx context.Context, job string) ([]Entry, error) {
	transactions, err := l.jobTransactions(ctx, job)
	if err != nil {
		return nil, fmt.Errorf("read the charges of job %.60q: %w", job, err)
	}
	var entries []Entry
	for _, t := range transactions {
		entries = append(entries, t.Entries...)
	}
	return entries, nil
}

// JobCharges returns the standing charge for each settled attempt of a job, by attempt.
func (l *Ledger) JobCharges(ctx context.Context, job string) ([]Settlement, error) {
	entries, err := l.JobEntries(ctx, job)
	if err != nil {
		return nil, err
	}
	standing := map[string]Settlement{}
	for _, e := range entries {
		switch e.Kind {
		case Charge:
			standing[e.ID] = *e.Settlement
		case Reversal:
			delete(standing, e.Cites)
		}
	}
	return slices.SortedFunc(maps.Values(standing), func(a, b Settlement) int { return cmp.Compare(a.Attempt, b.Attempt) }), nil
}

func (l *Ledger) jobTransactions(ctx context.Context, job string) ([]Transaction, error) {
	if !jobKey.MatchString(job) {
		return nil, errJobKey
	}
	// Info writes to its handle, so the shared one will not do.
	stream, err := l.js.Stream(ctx, streamName)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(subjectPrefix+"job."+job+".>"))
	if err != nil {
		return nil, err
	}
	var transactions []Transaction
	for subject := range info.State.Subjects {
		t, err := l.get(ctx, subject)
		if err != nil {
			return nil, err
		}
		transactions = append(transactions, t)
	}
	slices.SortFunc(transactions, func(a, b Transaction) int { return cmp.Compare(a.Position, b.Position) })
	return transactions, nil
}

// Transactions yields, in order, all that follow a position (0 for the whole ledger),
// up to the last one written when the loop began. An error is the last thing yielded.
func (l *Ledger) Transactions(ctx context.Context, after uint64) iter.Seq2[Transaction, error] {
	return func(yield func(Transaction, error) bool) {
		if err := l.scan(ctx, after, func(t Transaction) bool { return yield(t, nil) }); err != nil {
			yield(Transaction{}, fmt.Errorf("read the ledger: %w", err))
		}
	}
}

func (l *Ledger) scan(ctx context.Context, after uint64, more func(Transaction) bool) error {
	stream, err := l.js.Stream(ctx, streamName)
	if err != nil {
		return err
	}
	state := stream.CachedInfo().State
	switch {
	case state.Msgs < state.LastSeq:
		return fmt.Errorf("%d of its %d transactions are missing: restore the stream %s from a backup", state.LastSeq-state.Msgs, state.LastSeq, streamName)
	case after > state.LastSeq:
		return fmt.Errorf("position %d is past its end at %d: if the ledger was restored, read it again from 0", after, state.LastSeq)
	case after == state.LastSeq:
		return nil
	}
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1, InactiveThreshold: readPatience,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer func() {
		messages.Stop()
		// The server drops it anyway once it is idle.
		_ = stream.DeleteConsumer(ctx, consumer.CachedInfo().Name)
	}()
	for position := after + 1; position <= state.LastSeq; position++ {
		t, err := next(ctx, messages, position)
		if err != nil || !more(t) {
			return err
		}
	}
	return nil
}

func next(ctx context.Context, messages jetstream.MessagesContext, position uint64) (Transaction, error) {
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	msg, err := messages.Next(jetstream.NextContext(ctx))
	if err != nil {
		return Transaction{}, fmt.Errorf("position %d: %w", position, err)
	}
	meta, err := msg.Metadata()
	if err != nil {
		return Transaction{}, err
	}
	if meta.Sequence.Stream != position { // the server finds some damage only as it reads
		return Transaction{}, damaged(position, errors.New("it is missing"))
	}
	return decode(position, msg.Data())
}
