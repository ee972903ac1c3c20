package ledger

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/sethvargo/go-retry"

	"github.com/reprise/reprise/catalog"
)

// cluster starts three servers on loopback and connects to each.
func cluster(t *testing.T) (clients []jetstream.JetStream) {
	// A server of a JetStream cluster must have a route, so a plain one introduces them.
	var routes string
	for i := range 4 {
		options := &server.Options{
			ServerName: fmt.Sprint("s", i), Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true,
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: server.RANDOM_PORT},
		}
		if i > 0 {
			options.JetStream, options.StoreDir, options.Routes = true, t.TempDir(), server.RoutesFromStr(routes)
		}
		s, err := server.NewServer(options)
		if err != nil {
			t.Fatal(err)
		}
		s.Start()
		t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
		if !s.ReadyForConnections(time.Minute) {
			t.Fatal("a server did not start")
		}
		if i == 0 {
			routes = "nats://" + s.ClusterAddr().String()
			continue
		}
		conn, err := nats.Connect(s.ClientURL())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(conn.Close)
		js, _ := jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
		clients = append(clients, js)
	}
	return clients
}

func TestRivalWritersOnThreeReplicasPostOnce(t *testing.T) {
	const jobs = 300
	replicated := streamConfig()
	replicated.Replicas = 3
	var ledgers []*Ledger
	for _, js := range cluster(t) {
		untilElected := retry.WithMaxRetries(200, retry.NewConstant(50*time.Millisecond))
		l, err := retry.DoValue(t.Context(), untilElected, func(ctx context.Context) (*Ledger, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			if _, err := js.CreateStream(ctx, replicated); err != nil {
				return nil, retry.RetryableError(err)
			}
			l, err := Open(ctx, js)
			return l, retry.RetryableError(err)
		})
		if err != nil {
			t.Fatal(err)
		}
		ledgers = append(ledgers, l)
	}
	if posted := storm(t, jobs, ledgers...); posted != jobs {
		t.Errorf("%d postings for %d attempts", posted, jobs)
	}
	wantBalances(t, ledgers[0], Balances{chem(Subsidy): -jobs * catalog.Unit, chem(Spent): jobs * catalog.Unit})
	wantCharges(t, ledgers[1], "j7", eviction("j7", 1, 1, 1))
}
