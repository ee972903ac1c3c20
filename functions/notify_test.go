package functions

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/internal/natstest"
	"github.com/reprise/reprise/notify/notifytest"
	"github.com/reprise/reprise/requeue"
)

// mailingHosts returns hosts of the functions that share nothing but NATS, and their mail server.
func mailingHosts(t *testing.T, count int) (hosts []Env, server *notifytest.Server) {
	t.Helper()
	server, site, js := notifytest.Start(t), catalog.Default(), natstest.JetStream(t)
	site.Notifications.Mail = &catalog.Mail{
		Host: "127.0.0.1", Port: server.Port, Security: "none", From: "hpc@example.org", Domain: "example.org", Topics: []catalog.Topic{catalog.WaitingOnOwner},
	}
	for range count {
		env, err := Open(t.Context(), js, site)
		if err != nil {
			t.Fatal(err)
		}
		hosts = append(hosts, env)
	}
	return hosts, server
}

func stopForOwner(t *testing.T, env Env, id, owner string) error {
	_, err := env.Records.Jobs.Update(t.Context(), requeue.NewKey(id, time.Unix(1, 0)), func(job *requeue.Job) error {
		job.Submission = requeue.Submission{Seen: time.Now(), Owner: owner, Name: "sweep"}
		job.Attempt(1).Plan = &requeue.Plan{Stopped: true, Reason: "waits for funds"}
		return nil
	})
	return err
}

func TestAnArraySendsOneMessage(t *testing.T) {
	t.Parallel()
	hosts, server := mailingHosts(t, 3)
	everyHost := func() {
		var runs sync.WaitGroup
		for _, env := range hosts {
			runs.Go(func() {
				if err := notifying(t.Context(), env, events.Event{}); err != nil {
					t.Error(err)
				}
			})
		}
		runs.Wait()
	}
	everyHost()
	var writes errgroup.Group
	writes.SetLimit(32)
	for task := range 10_000 {
		writes.Go(func() error { return stopForOwner(t, hosts[0], fmt.Sprint("7_", task), "ada") })
	}
	if err := writes.Wait(); err != nil {
		t.Fatal(err)
	}
	everyHost()
	// The same news again, long after any claim has lapsed.
	hosts[0].Now = func() time.Time { return time.Now().Add(2 * time.Hour) }
	if err := stopForOwner(t, hosts[0], "7_1", "ada"); err != nil {
		t.Fatal(err)
	}
	everyHost()
	if got := server.Messages(); len(got) != 1 || got[0].Subject != "[Reprise] A task of array 7 (sweep) waits for you" {
		t.Errorf("%d messages: %+v", len(got), got[:min(2, len(got))])
	}
}

func TestMailOutlastsAnOutageAndABadAddress(t *testing.T) {
	t.Parallel()
	hosts, server := mailingHosts(t, 1)
	env := hosts[0]
	for id, owner := range []string{"gone", "ada", "gone", "bob"} {
		if err := stopForOwner(t, env, fmt.Sprint(id+1), owner); err != nil {
			t.Fatal(err)
		}
	}
	after := func(d time.Duration) (string, int) {
		env.Now = func() time.Time { return time.Now().Add(d) }
		failure := fmt.Sprint(notifying(t.Context(), env, events.Event{}))
		due, err := env.Records.Outbox.Due(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return failure, len(due)
	}
	server.SetBusy(true)
	if failure, due := after(0); strings.Count(failure, "try later") != 1 || due != 4 {
		t.Errorf("%d are due after %s", due, failure)
	}
	server.SetBusy(false)
	if failure, due := after(time.Hour); strings.Count(failure, "no such user") != 2 || due != 2 {
		t.Errorf("%d are due after %s", due, failure)
	}
	if failure, due := after(25 * time.Hour); due != 0 || len(server.Messages()) != 2 {
		t.Errorf("%d are due and %d sent after %s", due, len(server.Messages()), failure)
	}
}
