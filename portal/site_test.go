package portal_test

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
	"github.com/reprise/reprise/charging/ledger"
	"github.com/reprise/reprise/charging/project"
	"github.com/reprise/reprise/connect/gateway"
	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/functions"
	"github.com/reprise/reprise/health"
	"github.com/reprise/reprise/portal"
	"github.com/reprise/reprise/records"
	"github.com/reprise/reprise/requeue"
)

const (
	hbv3, hbv2 = "spot-hbv3-120", "spot-hbv2-120"
	markup     = `<img src=x onerror="document.title='run'"><b>bold</b>`
)

var uids = map[string]int{"user1": 1001, "user2": 1002, "user3": 1003, "admin": 1004}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is the portal over real records that a test writes, with no scheduler.
type site struct {
	*gateway.Gateway
	t  testing.TB
	js jetstream.JetStream
}

// start uses a NATS that does not sync each write, so a long history is quick to make.
func start(t testing.TB) site {
	broker, err := server.NewServer(&server.Options{DontListen: true, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	must(t, err)
	broker.Start()
	t.Cleanup(func() { broker.Shutdown(); broker.WaitForShutdown() })
	broker.ReadyForConnections(time.Minute)
	conn, err := nats.Connect("", nats.InProcessServer(broker))
	must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
	must(t, err)
	settings := *catalog.Default()
	settings.Service.Admins = []string{"admin"}
	env, err := functions.Open(t.Context(), js, &settings)
	must(t, err)
	door := &gateway.Gateway{Env: env, Ready: func() error { return nil }}
	web := httptest.NewUnstartedServer(portal.Handler("/portal", door.Browsers()))
	door.PortalURL = "http://" + web.Listener.Addr().String() + "/portal/"
	web.Start()
	t.Cleanup(web.Close)
	return site{door, t, js}
}

func (s site) link(user string, life time.Duration) string {
	token, err := s.Records.Sessions.Begin(s.t.Context(), records.Session{Name: user, UID: new(uids[user]), Link: true, Expires: time.Now().Add(life)})
	must(s.t, err)
	return token
}

func (s site) signIn(user string) string {
	return decode[api.Session](s, "", "POST sessions", `{"link": "`+s.link(user, time.Minute)+`"}`).Token
}

// call sends a request such as "GET jobs".
func (s site) call(token, route, body string) (status int, reply string) {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequest(method, s.PortalURL+"v1/"+path, strings.NewReader(body))
	must(s.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	must(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(s.t, err)
	return response.StatusCode, string(text)
}

func decode[T any](s site, token, route, body string) (value T) {
	s.t.Helper()
	status, reply := s.call(token, route, body)
	if status != http.StatusOK {
		s.t.Fatalf("%s: %d %s", route, status, reply)
	}
	must(s.t, json.Unmarshal([]byte(reply), &value))
	return value
}

func (s site) project(name string, funds catalog.Money, admin string, members ...string) {
	must(s.t, s.Ledger.SaveProject(s.t.Context(), name, "root", time.Now(), func(p *project.Project) error {
		p.Admins, p.Members, p.CostCode = []string{admin}, members, "CC-"+strings.ToUpper(name)
		return nil
	}))
	if funds > 0 {
		must(s.t, s.Ledger.Execute(s.t.Context(), ledger.Order{Action: ledger.Fund, Project: name, Amount: funds * catalog.Unit, Why: "grant"}, "USD", "root", time.Now()))
	}
}

// life is how long an attempt runs and how it ends. With no exit it still runs, or with no minutes waits.
type life struct {
	minutes time.Duration
	exit    requeue.Exit
}

// job records and charges a job that was submitted so long ago.
func (s site) job(id int, name, owner, account string, ago time.Duration, lives ...life) requeue.Key {
	at := time.Now().Add(-ago).UTC()
	job := requeue.Job{Key: requeue.NewKey(fmt.Sprint(id), at), Submission: requeue.Submission{
		Seen: at, Submitted: at, Name: name, Owner: owner, UID: uids[owner], Project: account, Requeue: true, Needs: catalog.Needs{Nodes: 2},
	}}
	bill, saved := ledger.Bill{Job: string(job.Key), Revision: 1}, requeue.Mark{}
	for i, l := range lives {
		a := job.Attempt(i + 1)
		if a.Partition, a.Queued = hbv3, at; i == 1 {
			a.Plan = &requeue.Plan{From: hbv3, Partition: hbv3, Reason: "goes back to " + hbv3 + " at once"}
		} else if i > 1 {
			a.Partition, a.Plan = hbv2, &requeue.Plan{From: hbv3, Partition: hbv2, Moved: true, Reason: "moves to " + hbv2 + ", because " + hbv3 + " is cooling"}
		}
		if l.minutes == 0 {
			if a.Plan != nil {
				a.Plan.Rejected = []requeue.Refusal{{Partition: "paygo-hbv3-120", Reason: "it costs more, and --paygo=auto would allow it"}}
			}
			break
		}
		partition, err := s.Site.Partition(a.Partition)
		must(s.t, err)
		a.Started, a.Nodes, a.Rates = at.Add(4*time.Minute), []string{fmt.Sprint("hb-", 2*i+1), fmt.Sprint("hb-", 2*i+2)}, []charging.Rate{charging.RateAt(s.Site, partition, 2, at)}
		at = a.Started.Add(l.minutes * time.Minute)
		a.Work = requeue.Work{Began: a.Started, Restored: saved, Saved: requeue.Mark{Text: fmt.Sprint(i+1, ".", int(l.minutes/10)), At: at.Add(-l.minutes * time.Minute / 20)}}
		if saved = a.Work.Saved; l.exit == "" {
			bill.Hold = &charging.Hold{Attempt: a.Number, Project: account, Member: owner, Currency: "USD", Amount: 60 * catalog.Unit}
			break
		}
		a.Ended, a.Exit, a.Last = at, l.exit, i == len(lives)-1
		a.Posted = new(a.Charge(s.Site.Charging))
		bill.Charges = append(bill.Charges, ledger.Settlement{
			Job: bill.Job, JobID: job.Key.ID(), Attempt: a.Number, Owner: owner, Project: account, Currency: "USD", Charge: *a.Posted,
			Usage: charging.Usage{Outcome: a.Outcome(), Started: a.Started, Ended: a.Ended, Rates: a.Rates},
		})
	}
	_, err := s.Records.Jobs.Update(s.t.Context(), job.Key, func(record *requeue.Job) error { *record = job; return nil })
	must(s.t, err)
	_, err = s.Ledger.Settle(s.t.Context(), bill)
	must(s.t, err)
	return job.Key
}

// busy gives the site two months of history.
func (s site) busy() {
	ctx, random, now := s.t.Context(), rand.New(rand.NewPCG(1, 2)), time.Now()
	s.project("chem-01", 2500, "user1", "user2")
	s.project("fluids", 900, "user3")
	s.project("teaching", 0, "user3", "user1")
	for i := range 240 {
		lives := []life{{time.Duration(10 + random.IntN(90)), requeue.NodeLost}, {time.Duration(30 + random.IntN(400)), requeue.Completed}}[random.IntN(2):]
		if i%11 == 0 {
			lives[len(lives)-1].exit = requeue.Failed
		}
		s.job(3900+i, []string{"melt-300K", "orca-opt", "wing-les"}[i%3], fmt.Sprint("user", i%3+1), []string{"chem-01", "chem-01", "fluids"}[i%3], time.Duration(242-i)*6*time.Hour, lives...)
	}
	s.job(4180, markup, "user1", "chem-01", 9*time.Hour, life{12, requeue.Cancelled})
	s.job(4181, "anneal-long", "user1", "chem-01", 200*time.Minute, life{196, ""})
	s.job(4182, "melt-450K", "user1", "chem-01", 178*time.Minute, life{115, requeue.NodeLost}, life{42, requeue.NodeLost}, life{})
	s.job(4183, "melt-600K", "user1", "chem-01", 5*time.Minute, life{})

	shortage := requeue.Shortage{From: now.Add(-9 * time.Minute), Last: now, Kind: requeue.NoCapacity}
	_, err := s.Records.Pools.Update(ctx, func(pools *requeue.Pools) {
		*pools = requeue.Pools{
			hbv3: {Shortage: shortage, Load: requeue.Load{Running: 3, Waiting: 14, Nodes: 6}}, "paygo-fsv2-2": {Load: requeue.Load{Running: 1, Nodes: 1}},
			hbv2: {Load: requeue.Load{Running: 9, Waiting: 1, Nodes: 18}, Live: requeue.LiveLimits{At: now, Limits: []catalog.Limit{{Kind: catalog.FamilyQuota, Value: 720, Nodes: 6}}}},
		}
		for i := range 8 {
			pools.Learn(hbv2, func(p *requeue.Pool) {
				p.Evict(requeue.Eviction{At: now.Add(-time.Duration(i) * 9 * time.Hour), Ran: 7 * time.Hour})
				p.Supply(now, 4*time.Minute)
			})
		}
	})
	must(s.t, err)
	_, err = s.Records.Shortages.Update(ctx, hbv3, func(h *requeue.History) {
		h.Note(requeue.Shortage{From: now.Add(-50 * time.Hour), Last: now.Add(-48 * time.Hour), Until: now.Add(-47 * time.Hour), Kind: requeue.OverSpotQuota})
		h.Note(shortage)
	})
	must(s.t, err)
	must(s.t, s.Records.Health.Conclude(ctx, func(*health.Fleet) (reports []health.Report, _ error) {
		for i := range 150 {
			bandwidth := health.Result{Metric: health.WriteBW, Verdict: "ok", Value: new(185 + 12*random.Float64()), Unit: "Gb/s"}
			if i%10 == 7 && i > 90 {
				bandwidth.Verdict, bandwidth.Value, bandwidth.Reason = "fail", new(96.4), "below the floor of 180 Gb/s"
			}
			reports = append(reports, health.Report{Run: fmt.Sprint(i), Node: fmt.Sprint("hb-", i%10), Size: "hbv3-120", Time: now.Add(time.Duration(i-150) * time.Hour), Results: []health.Result{
				bandwidth, {Metric: health.HPL, Verdict: "ok", Value: new(2100 + 300*random.Float64()), Unit: "GFLOP/s"},
			}})
		}
		return reports, nil
	}))
	letter, _ := json.Marshal(events.DeadLetter{Version: 1, Subject: "reprise.agent.hb-3.job.ended", Reason: "an agent may not send job.ended", Body: markup})
	_, err = s.js.Publish(ctx, "reprise.dead", letter)
	must(s.t, err)
}
