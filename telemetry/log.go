package telemetry

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"sync"

	"go.opentelemetry.io/otel/trace"
)

// Logger writes structured lines that carry their trace's id, with any credentials struck out.
func Logger(to io.Writer, asJSON bool) *slog.Logger {
	options := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if kind := a.Value.Kind(); a.Key != slog.LevelKey && (kind == slog.KindString || kind == slog.KindAny) {
			a.Value = slog.StringValue(Redact(fmt.Sprint(a.Value.Any())))
		}
		return a
	}}
	if asJSON {
		return slog.New(traced{slog.NewJSONHandler(to, options)})
	}
	return slog.New(traced{slog.NewTextHandler(to, options)})
}

// A SAS signature, an account key, a password in a URL, and a NATS seed.
var secrets = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i:(\bsig=|AccountKey=))[^&;\s"']+|(://)[^/@\s]+(@)|\bS[AOU][A-Z2-7]{56}\b`)
})

// Redact strikes out credentials that a library's error may quote.
func Redact(text string) string { return secrets().ReplaceAllString(text, "${1}${2}REDACTED${3}") }

type traced struct{ slog.Handler }

func (h traced) Handle(ctx context.Context, record slog.Record) error {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		record.AddAttrs(slog.String("trace_id", span.TraceID().String()), slog.String("span_id", span.SpanID().String()))
	}
	return h.Handler.Handle(ctx, record)
}

func (h traced) WithAttrs(attrs []slog.Attr) slog.Handler { return traced{h.Handler.WithAttrs(attrs)} }
func (h traced) WithGroup(name string) slog.Handler       { return traced{h.Handler.WithGroup(name)} }
