package wrapper

import (
	"context"
	"syscall"
	"time"

	"github.com/reprise/reprise/checkpoint"
)

// lastWords is how long a signal that ends the program is held back for a save.
const lastWords = 10 * time.Second

// supervise runs the program to its end, passing on signals while a saver looks after its files.
func (r *run) supervise(ctx context.Context, restored checkpoint.Restored) (outcome, error) {
	var environment []string
	resumed := !restored.Taken.IsZero()
	s := &saver{witness: witness{run: r, worked: resumed}, requests: make(chan chan struct{}, 1)}
	if s.begin(ctx); resumed {
		environment = []string{"REPRISE_RESTORED=" + origin(restored)}
	}
	p, err := startProgram(r.Command, environment, r.Stdout, r.Stderr)
	if err != nil {
		return outcome{}, err
	}
	defer p.clear()
	s.program = p
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		s.protect(ctx)
	}()

	var held syscall.Signal
	var saved chan struct{}
	var overdue <-chan time.Time
	for {
		select {
		case <-finished:
			if p.status == 0 && held == 0 && r.writer != nil && s.failures == 0 {
				_ = r.writer.Finish(ctx) // or else its checkpoints are only kept longer
			}
			stopped := held != 0 || s.noticed || p.signalledWithJob()
			return outcome{p.status, stopped, s.stillborn && !stopped}, nil
		case received := <-r.signals:
			switch signal := received.(syscall.Signal); {
			case signal == syscall.SIGUSR1 || signal == syscall.SIGUSR2:
				p.ask(signal)
			case held != 0: // asked twice
				if p.interrupt(signal); !p.running() && signal == syscall.SIGINT {
					abandon()
				}
			case p.alsoSignalled():
				held = signal
				s.requests <- make(chan struct{})
			default:
				held, saved, overdue = signal, make(chan struct{}), time.After(lastWords)
				s.requests <- saved
			}
			continue
		case <-saved:
		case <-overdue:
		}
		saved, overdue = nil, nil
		p.interrupt(held)
	}
}
