package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/functions/handler"
	"github.com/reprise/reprise/local"
)

func handlerCommand(s *settings) *cobra.Command {
	var nats local.NATS
	cmd := &cobra.Command{
		Use:   "handler",
		Short: "Host the functions as an Azure Functions custom handler",
		Long: `The Functions host starts this, and names its port in FUNCTIONS_CUSTOMHANDLER_PORT. Its secrets are app settings:
REPRISE_NATS_SEED, REPRISE_FUNCTIONS_SECRET and REPRISE_WEBHOOK_SECRET hold what "reprise keys" wrote.
It uses the site.yaml and ca.pem of its package, if there are any.`,
		Example: "  FUNCTIONS_CUSTOMHANDLER_PORT=8080 reprise handler --nats tls://10.0.4.4:4222",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringVar(&nats.URL, "nats", "", "`URL` of the NATS server")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		port := os.Getenv("FUNCTIONS_CUSTOMHANDLER_PORT")
		if port == "" {
			return usagef("FUNCTIONS_CUSTOMHANDLER_PORT is not set: outside Azure Functions, use `reprise serve`")
		}
		s.siteFile, s.ca = cmp.Or(s.siteFile, packaged(handler.SiteFile)), cmp.Or(s.ca, packaged(handler.CAFile))
		site, err := s.site()
		if err != nil {
			return err
		}
		if nats.URL, nats.Seed = cmp.Or(nats.URL, site.Service.NATS), os.Getenv("REPRISE_NATS_SEED"); nats.URL == "" {
			return usagef("a handler keeps no state, so it needs NATS: set REPRISE_NATS")
		}
		if nats.Roots, err = s.roots(site); err != nil {
			return err
		}
		app := handler.App{Env: nats.OnDemand(site), FunctionsKey: secret("REPRISE_FUNCTIONS_SECRET"), WebhookKey: secret("REPRISE_WEBHOOK_SECRET")}
		app.Portal = local.AppPortal(app.Env, os.Getenv(oidcSecret))
		listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", port))
		if err != nil {
			return fmt.Errorf("%w: check FUNCTIONS_CUSTOMHANDLER_PORT", err)
		}
		go func() { _, _ = app.Env(cmd.Context()) }() // spares the first call the wait; that call reports a failure
		server := &http.Server{Handler: app.Handler(), ReadHeaderTimeout: 10 * time.Second}
		failed := make(chan error, 1)
		go func() { failed <- server.Serve(listener) }()
		select {
		case err := <-failed:
			return err
		case <-cmd.Context().Done():
			return server.Shutdown(context.WithoutCancel(cmd.Context())) // each call has its own time limit
		}
	}
	return cmd
}

func packaged(name string) string {
	if _, err := os.Stat(name); err != nil {
		return ""
	}
	return name
}

// secret is empty, which admits nobody, unless the variable holds a key.
func secret(variable string) string {
	key, err := checkKey(os.Getenv(variable))
	if err != nil {
		slog.Error("callers will be refused", "reason", variable+" "+err.Error())
	}
	return key
}
