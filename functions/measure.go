package functions

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
	"github.com/reprise/reprise/requeue"
	"github.com/reprise/reprise/telemetry"
)

type instruments struct {
	evictions          metric.Int64Counter
	recovery, lostWork metric.Float64Histogram
	spent, refunded    metric.Float64Counter
}

// An instrument fails only for a bad name, and works even then.
var meters = sync.OnceValue(func() (m instruments) {
	meter := telemetry.Meter()
	seconds := func(name, description string) metric.Float64Histogram {
		histogram, _ := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(1, 5, 15, 60, 180, 300, 600, 1200, 1800, 3600, 4*3600, 24*3600))
		return histogram
	}
	m.evictions, _ = meter.Int64Counter("reprise.evictions", metric.WithDescription("Attempts ended by an eviction."))
	m.recovery = seconds("reprise.recovery", "From the loss of a node to the start of the job's next attempt.")
	m.lostWork = seconds("reprise.lost_work", "Run time of a lost attempt after its last checkpoint.")
	m.spent, _ = meter.Float64Counter("reprise.spend", metric.WithDescription("Charges posted, in the site's currency."))
	m.refunded, _ = meter.Float64Counter("reprise.refunds", metric.WithDescription("Charges reversed by a correction."))
	return m
})

// progress is how far a job's record had come. Only one writer can take it further,
// so whatever is new after a write is counted once among all instances.
type progress struct {
	read     time.Time
	known    bool
	attempts map[int]milestones
}

type milestones struct {
	lost, evicted bool
	// outage is when the job last lost its node, once this attempt has started after that.
	outage  time.Time
	planned string
	stopped bool
	charge  charging.Charge
}

func progressOf(job requeue.Job) progress {
	p := progress{time.Now(), !job.Submission.Seen.IsZero(), map[int]milestones{}}
	var outage time.Time
	for _, a := range job.Attempts {
		m := milestones{evicted: a.Outcome() == charging.Evicted}
		if !a.Started.IsZero() {
			m.outage, outage = outage, time.Time{}
			if _, m.lost = a.Loss(); m.lost {
				outage = a.Stopped()
			}
		}
		if a.Plan != nil {
			m.planned, m.stopped = a.Plan.Partition, a.Plan.Stopped
		}
		if a.Posted != nil {
			m.charge = *a.Posted
		}
		p.attempts[a.Number] = m
	}
	return p
}

// tell traces, logs and counts what a write has changed.
func (before progress) tell(ctx context.Context, job requeue.Job) {
	after, key := progressOf(job), string(job.Key)
	if after.known && !before.known {
		telemetry.BeginJob(ctx, key, job.Submission.Submitted, attribute.String("reprise.job.id", job.Key.ID()))
	}
	for _, a := range job.Attempts {
		was, is := before.attempts[a.Number], after.attempts[a.Number]
		if was == is {
			continue
		}
		pool, attempt := inPartition(a.Partition), telemetry.Attempt(a.Number)
		if is.evicted && !was.evicted {
			meters().evictions.Add(ctx, 1, metric.WithAttributes(pool))
		}
		if is.lost && !was.lost {
			meters().lostWork.Record(ctx, max(0, min(a.Ran(), a.Stopped().Sub(a.Work.Saved.At))).Seconds(), metric.WithAttributes(pool))
		}
		if !is.outage.IsZero() && was.outage.IsZero() {
			meters().recovery.Record(ctx, max(0, a.Started.Sub(is.outage)).Seconds(), metric.WithAttributes(pool))
		}
		if a.Plan != nil && (is.planned != was.planned || is.stopped != was.stopped) {
			telemetry.Record(ctx, key, "decision", before.read, nil, attempt, inPartition(is.planned), attribute.String("reprise.reason", a.Plan.Reason))
			slog.InfoContext(telemetry.InJob(ctx, key), "decided", "job", job.Key.ID(), "attempt", a.Number, "plan", a.Plan.Reason)
		}
		if is.charge != was.charge {
			telemetry.Record(ctx, key, "charge posted", before.read, nil, attempt, paidBy(is.charge), attribute.String("cost", is.charge.Cost.String()))
			meters().spent.Add(ctx, amount(is.charge.Cost), metric.WithAttributes(pool, paidBy(is.charge)))
			meters().refunded.Add(ctx, amount(was.charge.Cost), metric.WithAttributes(pool, paidBy(cmp.Or(was.charge, is.charge))))
		}
	}
}

func paidBy(c charging.Charge) attribute.KeyValue { return attribute.String("payer", string(c.Payer)) }

func amount(money catalog.Money) float64 {
	value, _ := strconv.ParseFloat(money.String(), 64)
	return value
}

func inPartition(name string) attribute.KeyValue { return attribute.String("partition", name) }

// Gauge reports the state that all processes share, whenever metrics are read, until stop is called.
func (env Env) Gauge() (stop func(), err error) {
	meter := telemetry.Meter()
	lag, _ := meter.Int64ObservableGauge("reprise.consumer.lag", metric.WithDescription("Events stored but not yet handled."))
	dead, _ := meter.Int64ObservableGauge("reprise.dead_letters", metric.WithDescription("Events that could not be handled, up to 100."))
	cooling, _ := meter.Int64ObservableGauge("reprise.pool.cooling", metric.WithDescription("1 while jobs avoid the pool."))
	life, _ := meter.Float64ObservableGauge("reprise.pool.mean_life", metric.WithUnit("s"), metric.WithDescription("Mean run time of the pool's evicted attempts."))
	registration, err := meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		backlog, noBacklog := env.Bus.Backlog(ctx)
		letters, noLetters := env.Bus.DeadLetters(ctx, 100)
		pools, noPools := env.Records.Pools.Get(ctx)
		if err := errors.Join(noBacklog, noLetters, noPools); err != nil {
			return err
		}
		o.ObserveInt64(lag, int64(backlog))
		o.ObserveInt64(dead, int64(len(letters)))
		for name, pool := range pools {
			where, cool := metric.WithAttributes(inPartition(name)), int64(0)
			if pool.State(env.Site.Policy, env.Now()) != requeue.PoolOpen {
				cool = 1
			}
			o.ObserveInt64(cooling, cool, where)
			if pool.MeanLife() > 0 {
				o.ObserveFloat64(life, pool.MeanLife().Seconds(), where)
			}
		}
		return nil
	}, lag, dead, cooling, life)
	return func() { _ = registration.Unregister() }, err
}
