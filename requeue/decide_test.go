package requeue_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/requeue"
)

func TestWhereAJobGoes(t *testing.T) {
	job := func(options ...string) *history { return submit(hbv3, oneNode, options...) }
	twoNodes := catalog.Needs{Nodes: 2, TimeLimit: time.Hour}
	for name, c := range map[string]struct {
		*history
		to, because string
	}{
		"first loss":                    {job().stall(), hbv3, "at once"},
		"second loss":                   {job().stall().stall(), hbv3, "backoff"},
		"progress resets the count":     {job().stall().stall().progress(time.Hour), hbv3, "at once"},
		"three without progress":        {job().stall().stall().stall(), hbv2, "3 attempts in a row"},
		"no checkpoints leaves sooner":  {job().unwrapped(time.Hour).unwrapped(time.Hour), hbv2, "2 attempts in a row"},
		"several nodes leave sooner":    {submit(hbv3, twoNodes).stall().stall(), hbv2, "2 attempts in a row"},
		"a long restartable attempt":    {job("restartable", "").unwrapped(time.Hour).unwrapped(time.Hour).unwrapped(time.Hour), hbv3, "at once"},
		"a short restartable attempt":   {job("restartable", "").unwrapped(time.Minute).unwrapped(time.Minute), hbv3, "backoff"},
		"failed boot":                   {job().failBoot(), hbv2, "fail to boot"},
		"just short of the wait":        {job().stall().wait(29 * time.Minute), hbv3, "at once"},
		"long wait":                     {job().stall().wait(30 * time.Minute), hbv2, "waited 30m"},
		"a move restarts the wait":      {job("paygo", "auto").stall().wait(30 * time.Minute).wait(29 * time.Minute), hbv2, "waited 30m"},
		"two long waits":                {job("paygo", "auto").stall().wait(30 * time.Minute).wait(30 * time.Minute), paygo, "waited 30m for a node in " + hbv2},
		"paygo with consent":            {job("paygo", "auto").failBoot().failBoot(), paygo, "fail to boot in " + hbv2},
		"paygo without consent":         {job().failBoot().failBoot(), hbv2, "reprise set 7 --paygo=auto"},
		"paygo forbidden":               {job("paygo", "never", "fallback", "hbv2").failBoot().failBoot(), hbv2, "--paygo=never"},
		"no fallback":                   {job("fallback", "none").failBoot(), hbv3, "--fallback=none"},
		"no fallback, but paygo":        {job("fallback", "none", "paygo", "auto").failBoot(), paygo, "fail to boot"},
		"back to a pool that recovered": {job().failBoot().progress(time.Hour).failBoot(), hbv3, "fail to boot in " + hbv2},
		"a dearer size needs consent":   {submit("spot-fsv2-2", oneNode).failBoot(), "spot-fsv2-2", "over 25% more"},
		"naming it is consent":          {submit("spot-fsv2-2", oneNode, "fallback", "fsv2-4").failBoot(), "spot-fsv2-4", ""},
		"too big for the fallback":      {submit(hbv3, catalog.Needs{Nodes: 1, CPUsPerNode: 120}, "fallback", "hc").failBoot(), hbv3, "spot-hc-44"},
		"MPI keeps RDMA":                {submit(hbv3, twoNodes, "fallback", "nva-36").failBoot(), hbv3, "no RDMA"},
		"over max-cost on paygo":        {job("paygo", "auto", "fallback", "none", "max-cost", "35").failBoot(), hbv3, "--max-cost=36.00"},
		"within max-cost on paygo":      {job("paygo", "auto", "fallback", "none", "max-cost", "36").failBoot(), paygo, ""},
		"paygo never goes to spot":      {submit(paygo, oneNode).failBoot(), paygoHBv2, ""},
		"a distant deadline":            {job("finish-by", "+100h").failBoot().failBoot(), hbv2, "nowhere else"},
		"a deadline draws near":         {job("finish-by", "+14h").stall().wait(3 * time.Hour).wait(12 * time.Minute), paygo, "deadline"},
		"saved work counts":             {job("finish-by", "+14h").progress(3 * time.Hour), hbv3, "at once"},
		"a deadline with no loss":       {job("finish-by", "+11h").wait(12 * time.Minute), paygo, "deadline"},
	} {
		plan := c.plan()
		if said := fmt.Sprint(plan.Reason, plan.Rejected); plan.Partition != c.to || plan.Stopped || !strings.Contains(said, c.because) {
			t.Errorf("%s: goes to %s: %s\nwant %s: %s", name, plan.Partition, said, c.to, c.because)
		}
	}
}

func TestBackoffGrowsToItsCap(t *testing.T) {
	h := submit(hbv3, oneNode, "fallback", "none").stall()
	for _, full := range []time.Duration{30, 60, 120, 240, 480, 600, 600} {
		delay := h.stall().plan().NotBefore.Sub(h.world.Now)
		if full *= time.Second; delay > full || delay < full*3/4 {
			t.Errorf("attempt %d waits %s, want up to a quarter less than %s", h.job.Latest().Number, delay, full)
		}
	}
}

func TestALimitStopsAJobUntilItIsRaised(t *testing.T) {
	for option, h := range map[string]*history{
		"max-attempts": submit(hbv3, oneNode, "max-attempts", "2").stall().failBoot().stall(),
		"max-cost":     submit(hbv3, oneNode, "max-cost", "1").progress(3 * time.Hour),
	} {
		if plan := h.plan(); !plan.Stopped || !strings.Contains(plan.Reason, "reprise set 7 --"+option) {
			t.Errorf("%s: %+v", option, plan)
		}
		h.job.Amended = &requeue.Options{}
		if h.wait(0).plan().Stopped {
			t.Errorf("%s: still stopped", option)
		}
	}
}

func TestAMoveIsUndoneWhenItIsNoLongerAllowed(t *testing.T) {
	h := submit(hbv3, oneNode, "paygo", "auto", "fallback", "none").failBoot()
	h.job.Amended = &requeue.Options{Paygo: requeue.PaygoNever, NoFallback: true}
	if got := h.wait(0).plan().Partition; got != hbv3 {
		t.Errorf("after --paygo=never the job goes to %s", got)
	}

	h = submit(hbv3, oneNode, "paygo", "auto").failBoot()
	s := h.job.Latest().Sighting
	s.Refused = []requeue.Refusal{{Partition: hbv2, Reason: "BadConstraints"}}
	if got := h.see(s).plan(); got.Partition != paygo || got.Rejected[0].Reason != "BadConstraints" {
		t.Errorf("after a refusal: %+v", got)
	}
}

func TestUnreadableOptionsForbidEveryMove(t *testing.T) {
	h := submit(hbv3, oneNode)
	h.job.Submission.Options.Fault = "line 3: unknown option"
	if got := h.failBoot().plan().Partition; got != hbv3 || !strings.Contains(h.job.Reason(), "line 3") {
		t.Errorf("goes to %s: %s", got, h.job.Reason())
	}
}

func TestAPersonsChoiceStands(t *testing.T) {
	h := submit(hbv3, oneNode).failBoot()
	s := h.job.Latest().Sighting
	s.Partition, s.Manual = "spot-hc-44", true
	if plan := h.see(s).job.Latest().Plan; plan != nil {
		t.Errorf("planned %+v", plan)
	}
}

func TestAnyHistoryKeepsTheRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		consent := rapid.SampledFrom([][]string{nil, {"paygo", "auto"}, {"paygo", "never", "finish-by", "+20h"}}).Draw(t, "options")
		h := submit(hbv3, oneNode, consent...)
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			d := time.Duration(rapid.IntRange(0, 90).Draw(t, "minutes")) * time.Minute
			[]func() *history{
				h.failBoot, h.stall,
				func() *history { return h.progress(d) }, func() *history { return h.stall().wait(d) },
			}[rapid.IntRange(0, 3).Draw(t, "step")]()
			if again := requeue.Decide(h.job, h.world); !reflect.DeepEqual(again, h.job) {
				t.Fatalf("deciding again changed %+v to %+v", h.plan(), again.Latest().Plan)
			}
			plan := h.plan()
			if strings.HasPrefix(plan.Partition, "paygo") && h.job.Options().Paygo != requeue.PaygoAuto {
				t.Fatalf("went to paygo without consent: %+v", plan)
			}
			if plan.Stopped || plan.NotBefore.After(h.world.Now.Add(10*time.Minute)) {
				t.Fatalf("has no next step soon: %+v", plan)
			}
		}
	})
}
