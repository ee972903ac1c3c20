package main

import (
	"log/slog"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/telemetry"
	"github.com/reprise/reprise/telemetry/export"
)

func startTelemetry(cmd *cobra.Command) (stop func()) {
	service := slices.Contains([]string{"serve", "connect", "handler"}, cmd.Name())
	if service || cmd.Name() == "agent" {
		slog.SetDefault(telemetry.Logger(os.Stderr, os.Getenv("REPRISE_LOG_FORMAT") == "json"))
	}
	return export.Start(cmd.Context(), cmd.Name(), service).Close
}
