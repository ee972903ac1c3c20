package gateway

import (
	"context"
	"log/slog"
	"net/http"
)

// backup cannot report a failure once it has begun: the caller finds that the backup lacks its end.
func (g *Gateway) backup(ctx context.Context, _ call) (any, error) {
	return stream(func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", "application/zstd")
		if err := g.Backup(ctx, w); err != nil {
			slog.Error("a backup failed", "error", err)
		}
	}), g.Ready()
}
