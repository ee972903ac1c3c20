package requeue_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging"
	"github.com/reprise/reprise/requeue"
)

func (h *history) learn(partition string, lesson func(*requeue.Pool)) *history {
	h.world.Pools.Learn(partition, lesson)
	return h.wait(0)
}

func (h *history) short(partition string, kind requeue.Failure) *history {
	return h.learn(partition, func(p *requeue.Pool) { p.FailBoot(h.world.Now, kind) })
}

func (h *history) supplied() *history {
	return h.learn(hbv3, func(p *requeue.Pool) { p.Supply(h.world.Now, 0) })
}

func (h *history) start() *history {
	s := h.allocated()
	s.Started = h.world.Now
	return h.see(s)
}

func (h *history) report(work requeue.Work) *history {
	h.job.Hear(requeue.Report{Attempt: h.job.Latest().Number, Work: work})
	return h.wait(0)
}

func (h *history) save() *history {
	return h.report(requeue.Work{Saved: requeue.Mark{Text: "1", At: h.world.Now}})
}

func (h *history) at(t *testing.T, siteFile string) *history {
	path := filepath.Join(t.TempDir(), "site.yaml")
	err := os.WriteFile(path, []byte(siteFile), 0o600)
	if err == nil {
		h.world.Site, err = catalog.Load(path)
	}
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func (h *history) expect(t *testing.T, partition, because string) {
	t.Helper()
	if plan := h.plan(); plan.Partition != partition || !strings.Contains(fmt.Sprint(plan.Reason, plan.Rejected), because) {
		t.Errorf("got %+v, want %s: %s", plan, partition, because)
	}
}

func TestS03SpotKeepsFailing(t *testing.T) {
	submit(hbv3, oneNode, "paygo", "auto").stall().stall().stall().expect(t, hbv2, "3 attempts in a row")
	submit(hbv3, oneNode, "paygo", "auto").wait(30*time.Minute).wait(30*time.Minute).expect(t, paygo, "waited 30m")

	spotOnly := submit(hbv3, oneNode, "paygo", "never", "fallback", "none")
	for range 20 {
		spotOnly.stall().wait(time.Hour).failBoot().expect(t, hbv3, "--paygo=never")
		if plan := spotOnly.plan(); plan.Stopped || plan.NotBefore.After(spotOnly.world.Now.Add(10*time.Minute)) {
			t.Fatalf("%+v", plan)
		}
	}
}

func TestAFirstAttemptMovesOnlyFromAPoolInTrouble(t *testing.T) {
	busy := func() *history {
		return submit(hbv3, oneNode).learn(hbv3, func(p *requeue.Pool) { p.Load.Running = 4 }).wait(9 * time.Hour)
	}
	if h := busy(); h.job.Latest().Plan != nil || h.world.Concerns(h.job) {
		t.Errorf("a long queue gave %+v", h.job.Latest().Plan)
	}
	busy().short(hbv3, requeue.NoCapacity).expect(t, hbv2, "for lack of capacity")
	unread := busy()
	if unread.job.Submission.Unread = true; unread.short(hbv3, requeue.NoCapacity).job.Latest().Plan != nil {
		t.Error("it was moved before its script was read")
	}
}

func TestWhatPoolsTeachOtherJobs(t *testing.T) {
	lost := func(options ...string) *history { return submit(hbv3, oneNode, options...).stall().wait(time.Minute) }
	lost("paygo", "auto").short(hbv3, requeue.OverSpotQuota).expect(t, paygo, "all sizes share")

	churn := func(h *history, running int) *history {
		return h.learn(hbv3, func(p *requeue.Pool) {
			for i := range time.Duration(3) {
				p.Evict(requeue.Eviction{At: h.world.Now.Add(-i * time.Minute), Ran: 5 * time.Minute})
			}
			p.Load.Running = running
		})
	}
	churn(lost(), 0).expect(t, hbv2, "evicted faster")
	churn(lost(), 100).expect(t, hbv3, "at once")
	churn(submit(hbv3, oneNode).progress(2*time.Minute), 0).expect(t, hbv3, "at once")
}

func TestAStormTeachesAPoolLittle(t *testing.T) {
	var pool requeue.Pool
	changes := 0
	for i := range time.Duration(10_000) {
		before, at := pool, dawn.Add(i*3*time.Millisecond)
		pool.Supply(dawn.Add(-i*time.Second-time.Second), time.Minute)
		pool.Evict(requeue.Eviction{At: at, Ran: time.Hour})
		if pool.FailBoot(at, requeue.NoCapacity); !reflect.DeepEqual(before, pool) {
			changes++
		}
	}
	if changes > 35 {
		t.Errorf("30 s of losses changed the record %d times", changes)
	}
}

func TestLimitsAndRegionsBoundAMove(t *testing.T) {
	full := submit(hbv3, oneNode, "paygo", "auto").at(t, "limits: {spot_quota: 240}")
	full.learn("spot-hc-44", func(p *requeue.Pool) { p.Load.Nodes = 3 }).failBoot().expect(t, paygo, "regional-quota (site file) leaves no room")

	const regions = "partitions: {west: {size: hbv3, tier: spot, region: westus, storage: true}, north: {size: hbv3, tier: spot, region: canada}}"
	named := submit(hbv3, oneNode).at(t, regions)
	named.job.Amended = &requeue.Options{Fallback: []string{"north", "west"}}
	named.failBoot().expect(t, "west", "it is in canada")
	submit(hbv3, oneNode).at(t, regions).failBoot().expect(t, hbv2, "")
}

func TestAJobOnPaygoReturnsOnceItHasSaved(t *testing.T) {
	onPaygo := func(options ...string) *history {
		return submit(hbv3, oneNode, append(options, "paygo", "auto", "fallback", "none")...).failBoot().start().wait(time.Hour)
	}
	for name, h := range map[string]*history{
		"spot is still short":       onPaygo().save(),
		"spot has just come":        onPaygo().save().supplied(),
		"it has never saved":        onPaygo().supplied().wait(20 * time.Minute),
		"it is nearly done":         onPaygo().save().report(requeue.Work{Estimate: requeue.Estimate{Left: time.Minute, At: dawn.Add(time.Hour)}}).supplied().wait(20 * time.Minute),
		"it has no slack":           onPaygo("finish-by", "+10h30m").save().supplied().wait(20 * time.Minute),
		"it has no attempt left":    onPaygo("max-attempts", "1").save().supplied().wait(20 * time.Minute),
		"it could not pay for spot": onPaygo("max-cost", "36").wait(8 * time.Hour).supplied().wait(20 * time.Minute).save(),
		"it chose paygo":            submit(paygo, oneNode).start().wait(time.Hour).save().supplied().wait(20 * time.Minute),
	} {
		if recall := h.job.Latest().Recall; recall != nil {
			t.Errorf("%s: %+v", name, recall)
		}
	}

	h := onPaygo().save().supplied().wait(20 * time.Minute)
	if h.report(requeue.Work{Ready: h.world.Now}).job.Latest().ReadyToMove() || !h.save().job.Latest().ReadyToMove() {
		t.Fatalf("it is to move on a fresh checkpoint, and only then: %+v", h.job.Latest())
	}
	s := h.job.Latest().Sighting
	s.Exit, s.Ended = requeue.Requeued, h.world.Now
	h.see(s, requeue.Sighting{Number: 3, Partition: paygo, Queued: s.Ended}).expect(t, hbv3, "worth a restart")
	if a := h.job.Attempts[1]; a.Outcome() != charging.Moved || a.Charge(h.world.Site.Charging).Payer != charging.Project {
		t.Errorf("%+v", a)
	}
}

func TestAJobWithNoCheckpointsLeavesSpotAtTheLastSafeMoment(t *testing.T) {
	h := submit(hbv3, oneNode, "finish-by", "+14h").start().wait(3*time.Hour + 40*time.Minute)
	if h.job.Latest().Recall != nil {
		t.Fatal("it left early")
	}
	if a := h.wait(time.Minute).job.Latest(); !a.ReadyToMove() || a.Recall.Partition != paygo {
		t.Errorf("%+v", a.Recall)
	}
}

func TestADeadlineThatCannotBeMetIsToldAtOnce(t *testing.T) {
	h := submit(hbv3, oneNode, "finish-by", "+9h")
	if h.expect(t, paygo, "deadline"); !strings.Contains(h.job.Reason(), "cannot be met") {
		t.Error(h.job.Reason())
	}
	if h.start().report(requeue.Work{Estimate: requeue.Estimate{Left: 2 * time.Hour, At: dawn}}).wait(time.Hour); h.job.Overdue != "" {
		t.Error("after its own report:", h.job.Overdue)
	}
}
