// Package export sends traces and metrics where the standard OTEL_* variables say.
// With none of them set, nothing is exported and no address is called.
package export

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/reprise/reprise/telemetry"
)

// patience is the longest that a collector may keep a process from ending.
const patience = time.Second

// Exports are one process's exporters.
type Exports struct {
	closers []func(context.Context) error
}

// Start sets up what the variables ask for. Only a service has metrics.
// A wrong setting is logged: it must not stop a job or the service.
func Start(ctx context.Context, command string, metrics bool) *Exports {
	x := new(Exports)
	about := sync.OnceValue(func() *resource.Resource {
		otel.SetErrorHandler(otel.ErrorHandlerFunc(complain))
		// Instances must differ, or their counters would overwrite each other.
		r, _ := resource.New(ctx, resource.WithHost(), resource.WithAttributes(
			attribute.String("service.name", "reprise-"+command), attribute.String("service.instance.id", rand.Text()),
		), resource.WithFromEnv()) // a part that cannot be read is left out
		return r
	})
	err := x.startTraces(ctx, about)
	if metrics {
		err = errors.Join(err, x.startMetrics(ctx, about))
	}
	if err != nil {
		slog.Warn("some telemetry is off", "reason", err)
	}
	return x
}

func (x *Exports) startTraces(ctx context.Context, about func() *resource.Resource) error {
	if wanted, err := wantsOTLP("TRACES"); !wanted {
		return err
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return err
	}
	traces := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(about()), sdktrace.WithIDGenerator(telemetry.IDs{}))
	otel.SetTracerProvider(traces)
	x.closers = append(x.closers, traces.Shutdown)
	return nil
}

// exporters lists those that are asked for. The standard's default, OTLP to this host, needs an endpoint here.
func exporters(signal string) []string {
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil
	}
	names := os.Getenv("OTEL_" + signal + "_EXPORTER")
	if names == "" && otlpSetting(signal, "ENDPOINT") != "" {
		names = "otlp"
	}
	return strings.Split(strings.ToLower(strings.ReplaceAll(names, " ", "")), ",")
}

func otlpSetting(signal, name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

func wantsOTLP(signal string) (bool, error) {
	wanted := slices.Contains(exporters(signal), "otlp")
	if wanted && otlpSetting(signal, "PROTOCOL") == "grpc" {
		return false, fmt.Errorf("%s go over HTTP only: set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, and name the collector's HTTP port", strings.ToLower(signal))
	}
	return wanted, nil
}

var complained struct {
	sync.Mutex
	at time.Time
}

// complain keeps a collector's absence from filling a job's output.
func complain(err error) {
	complained.Lock()
	defer complained.Unlock()
	if time.Since(complained.at) > time.Hour {
		complained.at = time.Now()
		slog.Warn("telemetry is being lost", "error", err)
	}
}

// Close sends what is waiting, if the collector is quick about it, and stops.
func (x *Exports) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var all sync.WaitGroup
	for _, closer := range x.closers {
		all.Go(func() { _ = closer(ctx) }) // nothing can be done about it now
	}
	all.Wait()
}
