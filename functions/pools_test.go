package functions_test

import (
	"sync"
	"testing"
	"time"

	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/functions"
	"github.com/reprise/reprise/requeue"
)

// dispatchAll tells the stories side by side.
func dispatchAll(t *testing.T, env functions.Env, count int, tell func(*story)) {
	var telling sync.WaitGroup
	for id := range count {
		telling.Go(func() {
			for _, e := range write(id, tell).events {
				if err := env.Dispatch(t.Context(), e); err != nil {
					t.Error(err)
				}
			}
		})
	}
	telling.Wait()
}

func countPlans(t *testing.T, env functions.Env, holds func(requeue.Plan) bool) (count int) {
	jobs, err := env.Records.Jobs.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, job := range jobs {
		if plan := job.Latest().Plan; plan != nil && holds(*plan) {
			count++
		}
	}
	return count
}

func failedBoot(st *story) {
	st.attempt.Nodes = []string{"cold-" + string(st.key)}
	st.requeue(0, requeue.NodeLost)
}

func TestS04OneJobProbesAndThenAllFollow(t *testing.T) {
	env := open(t)
	dispatchAll(t, env, 20, func(st *story) { st.submission.Options.NoFallback = true; failedBoot(st) })
	freeAt := func(after time.Duration, want int) {
		t.Helper()
		env.Now = func() time.Time { return dawn.Add(after) }
		var sweeps sync.WaitGroup
		for range 3 {
			sweeps.Go(func() { call(t, env, "sweep", events.Event{}) })
		}
		sweeps.Wait()
		if free := countPlans(t, env, func(p requeue.Plan) bool { return !p.Held }); free != want {
			t.Errorf("after %s, %d jobs may try, want %d", after, free, want)
		}
	}
	freeAt(m, 0)
	freeAt(10*m, 1)
	freeAt(11*m, 1)
	for _, e := range write(99, func(st *story) { st.now = dawn.Add(12 * m); st.run(hbv3, 1, 0) }).events[1:] {
		call(t, env, "requeue", e)
	}
	freeAt(12*m, 20)
	if history, _ := env.Records.Shortages.Get(t.Context(), hbv3); len(history) != 1 || history[0].Until.Sub(history[0].From) != 12*m {
		t.Errorf("%+v", history)
	}
}

func TestAStormTakesNoMoreRoomThanThereIs(t *testing.T) {
	env := open(t)
	env.Site.Quotas.Spot = new(5 * 120)
	dispatchAll(t, env, 30, failedBoot)
	call(t, env, "sweep", events.Event{})
	if moved := countPlans(t, env, func(p requeue.Plan) bool { return p.Partition == hbv2 }); moved != 5 {
		t.Errorf("%d jobs were moved into room for 5", moved)
	}
}

func TestALongQueueIsNotCarriedElsewhere(t *testing.T) {
	env := open(t)
	dispatchAll(t, env, 130, func(*story) {})
	env.Now = func() time.Time { return dawn.Add(30 * m) }
	call(t, env, "sweep", events.Event{})
	call(t, env, "sweep", events.Event{})
	if moved := countPlans(t, env, func(requeue.Plan) bool { return true }); moved != 100 {
		t.Errorf("%d jobs left a pool that gives no nodes, want 100", moved)
	}
}
