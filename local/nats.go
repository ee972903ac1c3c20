package local

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/doctor"
	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/events/embedded"
	"github.com/reprise/reprise/functions"
	"github.com/reprise/reprise/records"
)

// NATS says which server to use. The zero value embeds one that only this process can reach.
type NATS struct {
	// URL names outside servers, with commas between them.
	URL string
	// KeyFile holds the seed of their account, with which Reprise issues credentials.
	KeyFile string
	// Seed is that seed itself, where secrets come as settings.
	Seed  string
	Roots *x509.CertPool
	// Listen is where the embedded server admits agents and other processes.
	Listen string
	// Replicas is how many servers of a cluster hold each new stream. Zero is three.
	Replicas int
}

// link is an open connection, and what is needed to let agents make theirs.
type link struct {
	js       jetstream.JetStream
	issuer   events.Issuer
	embedded bool
	// public is the server's URL without any password; its host may be unspecified.
	public []url.URL
	close  func()
}

func (n NATS) open(data string, serverTLS *tls.Config) (*link, error) {
	if n.URL != "" {
		return n.dial()
	}
	if n.Listen != "" {
		if err := needsTLS(n.Listen, serverTLS); err != nil {
			return nil, err
		}
	}
	server, err := embedded.Start(embedded.Config{Folder: filepath.Join(data, "nats"), Listen: n.Listen, TLS: serverTLS})
	if err != nil {
		return nil, err
	}
	conn, err := server.Connect()
	if err != nil {
		server.Close()
		return nil, err
	}
	l := &link{issuer: server.Issuer, embedded: true, close: func() { conn.Close(); server.Close() }}
	if n.Listen != "" {
		host, _, _ := net.SplitHostPort(n.Listen)
		_, port, _ := net.SplitHostPort(server.Address().String())
		l.public = []url.URL{{Scheme: "nats", Host: net.JoinHostPort(host, port)}}
		if serverTLS != nil {
			l.public[0].Scheme = "tls"
		}
	}
	l.js, err = jetstream.New(conn)
	return l, err
}

func (n NATS) dial() (*link, error) {
	if n.Replicas < 0 || n.Replicas > 5 {
		return nil, fmt.Errorf("NATS cannot keep %d replicas: give --nats-replicas 1 to 5", n.Replicas)
	}
	l := new(link)
	// A write that waited out an outage in a buffer could be stale, so it fails instead.
	options := []nats.Option{nats.MaxReconnects(-1), nats.ReconnectWait(500 * time.Millisecond), nats.ReconnectBufSize(-1), events.Impatient}
	for address := range strings.SplitSeq(n.URL, ",") {
		parsed, err := url.Parse(strings.TrimSpace(address))
		if err != nil || parsed.Host == "" {
			return nil, fmt.Errorf("--nats is not a URL: write it like nats://127.0.0.1:4222")
		}
		if parsed.Scheme == "tls" || !api.Loopback(parsed.Hostname()) {
			parsed.Scheme = "tls"
			options = append(options, nats.Secure(&tls.Config{RootCAs: n.Roots}))
		}
		l.public = append(l.public, url.URL{Scheme: parsed.Scheme, Host: parsed.Host})
	}
	if n.KeyFile != "" || n.Seed != "" {
		seed, err := []byte(n.Seed), error(nil)
		if n.KeyFile != "" {
			seed, err = os.ReadFile(n.KeyFile)
		}
		if err == nil {
			l.issuer.Key, err = nkeys.ParseDecoratedNKey(bytes.TrimSpace(seed))
		}
		var credentials events.Credentials
		if err == nil {
			credentials, err = l.issuer.ForService()
		}
		if err != nil {
			return nil, fmt.Errorf("%w: --nats-key must name a file with the seed of a NATS account", err)
		}
		options = append(options, credentials.Option())
	}
	conn, err := nats.Connect(n.URL, options...)
	if err != nil {
		return nil, fmt.Errorf("NATS at %s cannot be used (%w): start it, or check --nats, --nats-key and --ca", l.public[0].Host, err)
	}
	l.close = conn.Close
	if l.js, err = jetstream.New(conn); conn.ConnectedClusterName() != "" {
		l.js = replicated{l.js, cmp.Or(n.Replicas, clusterReplicas)}
	}
	return l, err
}

// env opens the site, unless it is half restored.
func (l *link) env(ctx context.Context, site *catalog.Site) (functions.Env, error) {
	env, err := functions.Open(ctx, l.js, site)
	if err != nil {
		return env, fmt.Errorf("%w: check that NATS has JetStream on and room on its disk, and that most servers of a cluster are up", err)
	}
	return env, records.Whole(ctx, l.js)
}

// admit issues an agent's credentials. Where the server listens on every address,
// the agent reaches it by the name that it reached the API by.
func (l *link) admit(node, apiHost string) (access api.NodeAccess, err error) {
	if l.issuer.Key == nil || len(l.public) == 0 {
		return access, &api.Error{Status: http.StatusConflict, Message: "the service cannot admit agents: give it --nats-key with --nats"}
	}
	var urls []string
	for _, public := range l.public {
		if host := cmp.Or(public.Hostname(), "::"); net.ParseIP(host).IsUnspecified() {
			public.Host = net.JoinHostPort(apiHost, public.Port())
		} else if api.Loopback(host) && !api.Loopback(apiHost) {
			return access, &api.Error{Status: http.StatusConflict, Message: "NATS listens on the service's own host only: give the service --nats-listen :4222"}
		}
		urls = append(urls, public.String())
	}
	access.URL = strings.Join(urls, ",")
	access.Credentials, err = l.issuer.ForNode(node)
	return access, err
}

func (l *link) check(ctx context.Context) []doctor.Finding {
	if cluster, ok := l.js.(replicated); ok {
		return []doctor.Finding{l.checkServer(), cluster.check(ctx)}
	}
	return []doctor.Finding{l.checkServer()}
}

func (l *link) checkServer() doctor.Finding {
	const name = "NATS"
	switch {
	case l.embedded:
		return doctor.Fine(name, "embedded, and syncs every write")
	case l.issuer.Key == nil:
		return doctor.Warning(name, "Reprise cannot issue credentials for it, so agents cannot connect", "give --nats-key the seed of its account")
	}
	return doctor.Fine(name, "at "+l.public[0].Host+"; its own settings must say `sync_interval: always`")
}
