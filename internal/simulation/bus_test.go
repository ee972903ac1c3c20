package simulation

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/functions"
)

// bus drops, repeats and delays events on their way to the hosts of the functions.
type bus struct {
	*world
	ready   chan events.Event
	backlog atomic.Int64
	stored  sync.Map
}

func (b *bus) publish(ctx context.Context, from *process, message *nats.Msg) error {
	e, err := events.Unpack(message.Subject, message.Data)
	if err != nil {
		b.fail("an event cannot be read: %v", err)
		return err
	}
	return from.call(ctx, string(e.Type()), e.Subject(), func() error {
		if _, repeated := b.stored.LoadOrStore(e.Cloud.ID(), true); !repeated {
			b.send(e)
		}
		return nil
	})
}

func (b *bus) send(e events.Event) {
	if e.Type() == events.ChargePosted {
		return // it wakes no function
	}
	r, rough := b.dice.about("send", string(e.Type()), e.Subject()), !b.calm()
	if rough && (chance(r, b.plan.drop) || b.plan.lose != nil && b.plan.lose(e)) {
		b.log("dropped: %s %s", e.Type(), e.Subject())
		b.count("drop")
		return
	}
	for again := true; again; again = rough && chance(r, b.plan.repeat) {
		delay := between(r, time.Microsecond, 5*time.Millisecond)
		if rough && chance(r, b.plan.delay) {
			delay = between(r, time.Second, 45*time.Second)
		}
		b.log("due in %s: %s %s from %s", delay.Round(time.Millisecond), e.Type(), e.Subject(), e.Sender.Role)
		b.backlog.Add(1)
		b.deliver(e, delay)
	}
}

func (b *bus) deliver(e events.Event, delay time.Duration) { b.after(delay, func() { b.ready <- e }) }

func sweep() functions.Function {
	return functions.Table[slices.IndexFunc(functions.Table, func(f functions.Function) bool { return f.Name == "sweep" })]
}

// host runs one function at a time, since the fake clock stands still while anyone waits for a mutex.
// The hosts together run many at once.
func (w *world) host(name string) {
	r := w.dice.about(name)
	skew := between(r, -w.plan.skew, w.plan.skew+1)
	sweep := sweep()
	sleep(w.ctx, between(r, 0, time.Millisecond))
	due := time.NewTimer(between(r, 0, 2*sweep.Every))
	for w.ctx.Err() == nil {
		p := w.spawn(name, w.plan.hosts)
		env := w.open(p)
		env.Now = func() time.Time { return time.Now().Add(skew) }
		for p.life.Err() == nil {
			var e events.Event
			select {
			case e = <-w.bus.ready:
			default:
				select {
				case <-p.life.Done():
					continue
				case <-due.C:
					_ = sweep.Call(p.life, env, e) // it runs again
					due.Reset(2 * sweep.Every)
					continue
				case e = <-w.bus.ready:
				}
			}
			switch err := env.Dispatch(p.life, e); {
			case err == nil:
				w.bus.backlog.Add(-1)
			case p.life.Err() != nil:
				w.bus.deliver(e, 30*time.Second)
			case errors.Is(err, errNoAnswer):
				w.bus.deliver(e, 250*time.Millisecond)
			default:
				w.fail("%s %s cannot be handled: %v", e.Type(), e.Subject(), err)
			}
		}
	}
}
