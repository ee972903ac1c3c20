package main

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/local"
	"github.com/reprise/reprise/scheduler/slurm"
)

func serveCommand(s *settings) *cobra.Command {
	return serviceCommand(s, true, "none", &cobra.Command{
		Use:   "serve",
		Short: "Host the functions and the API, and with --scheduler the connector too",
		Long: "Host the functions and the API. With --scheduler slurm, and no other setting, this is a whole site in one process:\n" +
			"it embeds NATS, keeps checkpoints in a folder and drives the cluster that SLURM_CONF names.",
		Example: "  reprise serve --scheduler slurm --observe",
	})
}

func connectCommand(s *settings) *cobra.Command {
	return serviceCommand(s, false, "slurm", &cobra.Command{
		Use:     "connect",
		Short:   "Drive the scheduler and serve the API, for functions that are hosted elsewhere",
		Example: "  reprise connect --nats tls://nats.example:4222 --nats-key /etc/reprise/account.seed",
	})
}

// service holds the flags of the long-running commands.
type service struct {
	*settings
	local.Config
	slurm            slurm.Config
	scheduler, store string
	tlsCert, tlsKey  string
	azure            azureFlags
}

func serviceCommand(s *settings, functions bool, usualScheduler string, cmd *cobra.Command) *cobra.Command {
	v := &service{settings: s, Config: local.Config{Functions: functions}}
	flags := cmd.Flags()
	flags.StringVar(&v.scheduler, "scheduler", usualScheduler, "the scheduler to drive: slurm or none")
	flags.BoolVar(&v.Scope.Observe, "observe", false, "change nothing in the scheduler, and report what would have been done")
	flags.StringSliceVar(&v.Scope.Partitions, "partitions", nil, "act only on these partitions")
	flags.StringSliceVar(&v.Scope.Accounts, "accounts", nil, "act only on the jobs of these accounts")
	flags.StringVar(&v.store, "store", "", "shared `folder`, or az://PREFIX, under which each user gets a checkpoint store (default: in the state folder)")
	flags.StringVar(&v.Listen, "listen", "", "`address` for the API, the portal and /healthz, besides the socket in the state folder")
	flags.StringVar(&v.tlsCert, "tls-cert", "", "PEM `file` of the certificate, needed to listen beyond this host")
	flags.StringVar(&v.tlsKey, "tls-key", "", "PEM `file` of its key")
	natsFlags(flags, &v.NATS)
	if functions {
		flags.StringVar(&v.NATS.Listen, "nats-listen", "127.0.0.1:0", "`address` at which the embedded NATS admits agents")
	}
	flags.StringVar(&v.slurm.Spool, "spool", "", "`folder` that Slurm's hooks write to (default: spool in the state folder)")
	flags.BoolVar(&v.slurm.NoWakeJob, "no-wake-job", false, "never run the brief job that makes Slurm schedule at once")
	v.azure.add(flags, functions)
	poll := durationFlag(cmd, "poll", 2*time.Second, "time between looks at the whole queue")
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if v.Poll = *poll; v.Poll <= 0 {
			return usagef("--poll must be above zero, such as 2s")
		}
		return v.run(cmd)
	}
	return cmd
}

func (v *service) run(cmd *cobra.Command) error {
	if err := v.configure(); err != nil {
		return err
	}
	switch v.scheduler {
	case "slurm":
		v.slurm.Spool = cmp.Or(v.slurm.Spool, v.spool())
		cluster, err := slurm.New(v.slurm)
		if err != nil {
			return err
		}
		defer cluster.Close()
		v.Scheduler = cluster
	case "none":
		slog.Info("no scheduler is driven from here; --scheduler slurm would drive Slurm")
	default:
		return usagef("there is no scheduler %q: use --scheduler slurm", v.scheduler)
	}
	go boundMemory(cmd.Context())
	stack, err := local.Start(cmd.Context(), v.Config)
	if err != nil {
		return err
	}
	slog.Info("serving", "data", v.data, "listen", stack.Address, "observe", v.Scope.Observe)
	_ = stack.Wait() // Close gives the same error
	return stack.Close()
}

// configure fills in from the site file whatever no flag gave.
func (v *service) configure() (err error) {
	if v.Site, err = v.site(); err != nil {
		return err
	}
	site := v.Site.Service
	v.Data, v.Munge, v.OIDCSecret = v.data, v.munge, os.Getenv(oidcSecret)
	if v.NATS.URL = cmp.Or(v.NATS.URL, site.NATS); v.NATS.URL == "" && !v.Functions {
		return usagef("connect needs the NATS that the functions use: give --nats, or run `reprise serve --scheduler slurm` for a site in one process")
	}
	if v.Scope.Partitions == nil {
		v.Scope.Partitions = site.Partitions
	}
	if v.Scope.Accounts == nil {
		v.Scope.Accounts = site.Accounts
	}
	if v.NATS.Roots, err = v.roots(v.Site); err != nil {
		return err
	}
	if v.tlsCert != "" || v.tlsKey != "" {
		certificate, err := tls.LoadX509KeyPair(v.tlsCert, v.tlsKey)
		if err != nil {
			return fmt.Errorf("%w: give --tls-cert and --tls-key a certificate and its key, as PEM files", err)
		}
		v.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	return v.azure.configure(&v.Config, cmp.Or(v.store, site.Store))
}
