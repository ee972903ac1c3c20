package simulation

import (
	"context"
	"errors"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"time"
)

// dice gives each named choice a stream of its own. So the order in which
// goroutines happen to ask does not change what any of them is told.
type dice struct {
	seed  uint64
	mutex sync.Mutex
	rolls map[uint64]uint64
}

func (d *dice) about(names ...string) *rand.Rand {
	hash := fnv.New64a()
	for _, name := range names {
		hash.Write([]byte(name))
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	topic := hash.Sum64()
	d.rolls[topic]++
	const spread = 0x9e3779b97f4a7c15
	return rand.New(rand.NewPCG(d.seed*spread^topic, d.rolls[topic]*spread))
}

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func chance(r *rand.Rand, p float64) bool { return r.Float64() < p }

// sleep reports whether ctx outlasted the wait.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return ctx.Err() == nil
}

// hazards are the chances that one call goes wrong.
type hazards struct{ crash, fail, stall float64 }

var (
	errCrashed  = errors.New("the process has crashed")
	errNoAnswer = errors.New("no answer")
)

// process is one life of a program. All that it does to the world goes through call.
type process struct {
	*world
	name string
	hazards
	life context.Context
	kill context.CancelFunc
}

func (w *world) spawn(name string, h hazards) *process {
	life, kill := context.WithCancel(w.ctx)
	return &process{w, name, h, life, kill}
}

// call takes a while, and may fail or be the process's last, before or after it has its effect.
// The calls of no process, which are the checker's, are instant and sure.
func (p *process) call(ctx context.Context, verb, object string, effect func() error) error {
	if p == nil {
		return effect()
	}
	r, h := p.dice.about(p.name, verb, object), p.hazards
	if p.calm() {
		h = hazards{}
	}
	latency := between(r, 100*time.Microsecond, 3*time.Millisecond)
	if chance(r, h.stall) {
		latency = between(r, time.Second, 15*time.Second)
		p.log("%s stalls for %s at %s %s", p.name, latency, verb, object)
	}
	if !sleep(ctx, latency) {
		return ctx.Err()
	}
	if p.life.Err() != nil {
		return errCrashed
	}
	crashes, fails := chance(r, h.crash), chance(r, h.fail)
	if !crashes && !fails {
		return effect()
	}
	took := chance(r, 0.5)
	if took {
		_ = effect()
	}
	p.log("%s fails at %s %s (crash: %t, took effect: %t)", p.name, verb, object, crashes, took)
	if crashes {
		p.count("crash")
		p.kill()
		return errCrashed
	}
	return errNoAnswer
}
