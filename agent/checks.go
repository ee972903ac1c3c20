package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/health"
	"github.com/reprise/reprise/health/probe"
)

// Checks carries out the service's orders, one at a time. An order only picks
// among the checks that are configured on the node.
type Checks struct {
	Node   probe.Node
	Outbox probe.Outbox

	orders  chan health.Order
	answers chan health.Answer
	unsent  []health.Answer
	trouble troubles
}

// start returns a function that stops the work, and waits until no benchmark is left.
func (c *Checks) start(ctx context.Context) (stop func()) {
	c.orders, c.answers = make(chan health.Order, 1), make(chan health.Answer)
	ctx, cancel := context.WithCancel(ctx)
	var worker sync.WaitGroup
	worker.Go(func() { c.obey(ctx) })
	return func() { cancel(); worker.Wait() }
}

func (c *Checks) woken(message []byte) {
	var order health.Order
	if err := json.Unmarshal(message, &order); err != nil {
		slog.Warn("a wake-up is ignored", "error", err)
		return
	}
	select {
	case c.orders <- order:
	default: // it will be sent again
	}
}

var errSuperseded = errors.New("the service gave another order")

func (c *Checks) obey(ctx context.Context) {
	var current health.Order
	var working sync.WaitGroup
	defer working.Wait()
	abandon := func(error) {}
	for {
		select {
		case <-ctx.Done():
			return
		case order := <-c.orders:
			if order.Run == current.Run && order.Round <= current.Round {
				continue
			}
			abandon(errSuperseded)
			working.Wait()
			wanted, cancel := context.WithCancelCause(ctx)
			current, abandon = order, cancel
			working.Go(func() {
				defer shed()
				defer cancel(nil)
				answer := health.Answer{Report: c.carryOut(wanted, order), Round: order.Round}
				if answer.Run = order.Run; wanted.Err() != nil {
					return
				}
				select {
				case c.answers <- answer:
				case <-ctx.Done():
				}
			})
		}
	}
}

func (c *Checks) carryOut(ctx context.Context, order health.Order) health.Report {
	ctx, cancel := context.WithTimeoutCause(ctx, order.Within, fmt.Errorf("it did not end within %s", order.Within.Round(time.Second)))
	defer cancel()
	slog.Info("checking", "run", order.Run, "round", order.Round, "task", order.Task)
	switch {
	case order.Task == health.Quick, order.Task == health.Full:
		return c.Node.Check(ctx, order.Task)
	case order.Task == health.Serve:
		return c.Node.Report(c.Node.Serve(ctx))
	case order.Task == health.Measure && order.Server.IsValid():
		return c.Node.Report(c.Node.Measure(ctx, order.Server))
	}
	return c.Node.Report([]health.Result{health.Undecided(health.Agent, "this agent knows no task %.40q: upgrade it", order.Task)})
}

// report publishes the gate's report, if one waits, and the answers that have not been told.
func (c *Checks) report(ctx context.Context, link *events.NodeLink) error {
	c.trouble.note(ctx, "sending the gate's report", c.Outbox.Deliver(func(report health.Report) error {
		return link.Publish(ctx, events.HealthReported, report.Time, health.Answer{Report: report})
	}))
	for len(c.unsent) > 0 {
		answer := c.unsent[0]
		answer.Listens = c.Node.Listens(link.Address())
		if err := link.Publish(ctx, events.HealthReported, answer.Time, answer); err != nil {
			return err
		}
		c.unsent = c.unsent[1:]
	}
	return nil
}
