// Package telemetry is what the rest of Reprise calls to trace, count and log.
// It does nothing until the package export has been started.
package telemetry

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

const scope = "reprise"

// Meter makes Reprise's instruments.
func Meter() metric.Meter { return otel.Meter(scope) }

// root is the first span of a job's trace. Its ids follow from the job's key,
// so every process finds the trace with nothing stored or passed along.
func root(job string) trace.SpanContext {
	sum := sha256.Sum256([]byte("reprise job " + job))
	return trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID(sum[:16]), SpanID: trace.SpanID(sum[16:24]), TraceFlags: trace.FlagsSampled, Remote: true,
	})
}

// InJob returns ctx within the trace of the job with that key. With no key it is unchanged.
func InJob(ctx context.Context, job string) context.Context {
	if job == "" || trace.SpanContextFromContext(ctx).TraceID() == root(job).TraceID() {
		return ctx
	}
	return trace.ContextWithRemoteSpanContext(ctx, root(job))
}

type rootKey struct{}

// IDs makes random ids, but for a job's first span.
type IDs struct{}

// NewIDs begins a trace.
func (g IDs) NewIDs(ctx context.Context) (id trace.TraceID, span trace.SpanID) {
	if job, ok := ctx.Value(rootKey{}).(trace.SpanContext); ok {
		return job.TraceID(), job.SpanID()
	}
	_, _ = rand.Read(id[:])
	return id, g.NewSpanID(ctx, id)
}

// NewSpanID adds to one.
func (IDs) NewSpanID(context.Context, trace.TraceID) (span trace.SpanID) {
	_, _ = rand.Read(span[:])
	return span
}

// BeginJob sends the span that all a job's others descend from. It ends at once, so that
// the trace is whole while the job still runs.
func BeginJob(ctx context.Context, job string, submitted time.Time, attributes ...attribute.KeyValue) {
	_, span := otel.Tracer(scope).Start(context.WithValue(ctx, rootKey{}, root(job)), "job",
		trace.WithNewRoot(), trace.WithTimestamp(submitted), trace.WithAttributes(attributes...), trace.WithAttributes(attribute.String("reprise.job", job)))
	span.End()
}

// Record adds to a job's trace a step that began at that time and has just ended.
// If ctx is in another trace, such as a node's, the span links to it.
func Record(ctx context.Context, job, step string, began time.Time, err error, attributes ...attribute.KeyValue) {
	options := []trace.SpanStartOption{trace.WithTimestamp(began), trace.WithAttributes(attributes...)}
	within := InJob(ctx, job)
	if cause := trace.LinkFromContext(ctx); cause.SpanContext.IsValid() && within != ctx {
		options = append(options, trace.WithLinks(cause))
	}
	_, span := otel.Tracer(scope).Start(within, step, options...)
	if err != nil {
		span.SetStatus(codes.Error, Redact(err.Error()))
	}
	span.End()
}

// Flush sends the spans in hand, and waits that long for them to go. It serves a process that may soon be killed.
func Flush(wait time.Duration) {
	traces, exporting := otel.GetTracerProvider().(interface{ ForceFlush(context.Context) error })
	if !exporting {
		return
	}
	sent := make(chan error, 1)
	go func() { sent <- traces.ForceFlush(context.Background()) }() // the exporter has its own time limit
	select {
	case <-sent:
	case <-time.After(wait):
	}
}

// Attempt is the attribute that says which attempt a step belongs to.
func Attempt(number int) attribute.KeyValue { return attribute.Int("reprise.attempt", number) }
