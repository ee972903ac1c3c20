// Package embedded runs a NATS server with JetStream inside this process.
package embedded

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/reprise/reprise/events"
)

// Config says where the server keeps its state and who can reach it.
type Config struct {
	Folder string
	// Listen is an address for agents. With none, only this process can connect.
	Listen string
	TLS    *tls.Config
}

// Server admits only those who hold credentials from its Issuer.
type Server struct {
	Issuer events.Issuer
	server *server.Server
}

// Start returns once the server accepts connections.
func Start(config Config) (*Server, error) {
	account, err := accountKey(config.Folder)
	if err != nil {
		return nil, err
	}
	options := &server.Options{
		JetStream: true,
		StoreDir:  config.Folder,
		// By default a write is acknowledged up to two minutes before it is on disk.
		SyncAlways:  true,
		MaxPayload:  8 << 20,
		NoSigs:      true,
		DontListen:  config.Listen == "",
		TLSConfig:   config.TLS,
		AllowNonTLS: config.TLS == nil,
	}
	if config.Listen != "" {
		address, err := net.ResolveTCPAddr("tcp", config.Listen)
		if err != nil {
			return nil, fmt.Errorf("the NATS address %q is not HOST:PORT: %w", config.Listen, err)
		}
		options.Host, _, _ = net.SplitHostPort(config.Listen)
		if options.Port = address.Port; address.Port == 0 {
			options.Port = server.RANDOM_PORT
		}
	}
	if err := trust(options, account); err != nil {
		return nil, err
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	log := &logger{fatal: make(chan error, 1)}
	s.SetLogger(log, false, false)
	s.Start()
	for ready := false; !ready && len(log.fatal) == 0; {
		ready = s.ReadyForConnections(50 * time.Millisecond)
	}
	if len(log.fatal) > 0 {
		s.Shutdown()
		return nil, fmt.Errorf("embedded NATS cannot start: %w", <-log.fatal)
	}
	return &Server{events.Issuer{Key: account}, s}, nil
}

// Connect opens an in-process connection with every right.
func (s *Server) Connect() (*nats.Conn, error) {
	credentials, err := s.Issuer.ForService()
	if err != nil {
		return nil, err
	}
	return nats.Connect("", nats.InProcessServer(s.server), credentials.Option())
}

// Address is where the server listens, or nil.
func (s *Server) Address() net.Addr { return s.server.Addr() }

// Close stops the server.
func (s *Server) Close() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
}

// accountKey loads the key that names the account's data on disk, or makes it.
func accountKey(folder string) (nkeys.KeyPair, error) {
	path := filepath.Join(folder, "account.seed")
	seed, err := os.ReadFile(path)
	if err == nil {
		return nkeys.FromSeed(seed)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// A new key would start an empty ledger beside the real one.
	if old, _ := filepath.Glob(filepath.Join(folder, "jetstream", "A*")); len(old) > 0 {
		return nil, fmt.Errorf("%s is missing but the folder holds records: restore it from a backup", path)
	}
	key, err := nkeys.CreateAccount()
	if err != nil {
		return nil, err
	}
	seed, _ = key.Seed()
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_SYNC, 0o600)
	if err != nil {
		return nil, err
	}
	_, err = file.Write(seed)
	return key, errors.Join(err, file.Close())
}

// logger passes on the server's errors, and keeps the one that stops it.
type logger struct{ fatal chan error }

func (*logger) Noticef(string, ...any) {}
func (*logger) Warnf(string, ...any)   {}
func (*logger) Debugf(string, ...any)  {}
func (*logger) Tracef(string, ...any)  {}

func (*logger) Errorf(format string, args ...any) {
	slog.Warn("NATS: " + fmt.Sprintf(format, args...))
}

func (l *logger) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}
