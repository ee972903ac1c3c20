package gateway

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// The limits on requests, which docs/limits.md states.
const (
	// A person's calls may read many records each.
	personRate, personBurst = 50, 500
	// In a storm, each of one user's 10,000 jobs calls a few times at once.
	jobRate, jobBurst = 2000, 50_000
	// maxBudgets is far above a site's users. Beyond it, all begin afresh.
	maxBudgets = 100_000

	// A caller who is not known yet costs a request's body, and then a run of unmunge.
	strangersPerHost = 4
	verifiers        = 16
	strangerWait     = 5 * time.Second
)

// throttle keeps one user, or one host that nobody has vouched for, from crowding out the rest.
type throttle struct {
	prepared  sync.Once
	mutex     sync.Mutex
	rates     map[budget]*rate.Limiter
	hosts     map[string]*doorway
	verifying turns
}

// budget keeps a user's jobs from being starved by that user's own commands.
type budget struct {
	// user is a name or, for somebody who is not signed in, an address.
	user   string
	ofJobs bool
}

// doorway is kept only while somebody from its host waits in it.
type doorway struct {
	turns
	callers int
}

type turns chan struct{}

var errCrowded = refuse(http.StatusServiceUnavailable, "too many callers are waiting to be identified: try again shortly")

func (t turns) take(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, strangerWait)
	defer cancel()
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return errCrowded
	}
}

func (t *throttle) prepare() {
	t.rates, t.hosts, t.verifying = map[budget]*rate.Limiter{}, map[string]*doorway{}, make(turns, verifiers)
}

// admit identifies a caller in its turn, and counts the call against its user.
func (t *throttle) admit(w http.ResponseWriter, r *http.Request, know identifier) (c call, err error) {
	t.prepared.Do(t.prepare)
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	if _, known := r.Context().Value(peerKey{}).(int); known {
		c, err = identify(w, r, know)
	} else {
		c, err = t.inTurn(w, r, host, know)
	}
	if err != nil || c.caller.trusted() {
		return c, err
	}
	user := cmp.Or(c.caller.name, host)
	switch ofJobs := r.PathValue("attempt") != ""; {
	case t.limiter(budget{user, ofJobs}).Allow():
		return c, nil
	case ofJobs: // a job takes any lesser status as final
		return c, refuse(http.StatusServiceUnavailable, "the jobs of %s make over %d requests a second: try again shortly", user, jobRate)
	}
	w.Header().Set("Retry-After", "1")
	return c, refuse(http.StatusTooManyRequests, "%s makes over %d requests a second: wait between commands", user, personRate)
}

func (t *throttle) limiter(of budget) *rate.Limiter {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.rates[of] == nil {
		if len(t.rates) >= maxBudgets {
			clear(t.rates)
		}
		if t.rates[of] = rate.NewLimiter(personRate, personBurst); of.ofJobs {
			t.rates[of] = rate.NewLimiter(jobRate, jobBurst)
		}
	}
	return t.rates[of]
}

func (t *throttle) inTurn(w http.ResponseWriter, r *http.Request, host string, know identifier) (call, error) {
	door, leave := t.enter(host)
	defer leave()
	if err := door.take(r.Context()); err != nil {
		return call{}, err
	}
	defer func() { <-door.turns }()

	// A verifier is taken only once the body has come, so that slow senders hold up only their own host.
	return identify(w, r, func(r *http.Request, body []byte) (caller, error) {
		if err := t.verifying.take(r.Context()); err != nil {
			return caller{}, err
		}
		defer func() { <-t.verifying }()
		return know(r, body)
	})
}

func (t *throttle) enter(host string) (door *doorway, leave func()) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.hosts[host] == nil {
		t.hosts[host] = &doorway{turns: make(turns, strangersPerHost)}
	}
	door = t.hosts[host]
	door.callers++
	return door, func() {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		if door.callers--; door.callers == 0 {
			delete(t.hosts, host)
		}
	}
}
