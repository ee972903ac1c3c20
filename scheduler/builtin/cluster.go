// Package builtin is a small cluster on this machine that behaves as Slurm does
// on cloud nodes. Its jobs are real processes and its nodes are only names, each
// with a $TMPDIR that dies with it. It runs on Linux.
package builtin

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/reprise/reprise/scheduler"
)

// Config describes a cluster. Only Partitions is required.
type Config struct {
	Partitions []Partition // the first is the default
	Dir        string      // where the cluster makes its scratch folder; by default os.TempDir
	Env        []string    // the jobs' base environment
	// Boot is asked once when a waiting job is due in a partition, and again
	// after the job is moved. It may call the cluster, but not Close.
	Boot func(scheduler.Job) Boot
	// Output gets a live copy of what jobs print, one Write at a time.
	// Vanish and Close wait for it.
	Output  io.Writer
	FirstID int
	// Now stamps every time that the cluster reports, and runs every wait but KillWait.
	Now func() time.Time

	BootTime     time.Duration // how long a job is Booting; by default no time
	RequeueDelay time.Duration // how long a requeued job waits unless it is placed; by default 2 minutes
	KillWait     time.Duration // from SIGTERM to SIGKILL; by default 10 seconds
}

// Partition is a supply of nodes of one size.
type Partition struct {
	Name string
	CPUs int // on each node
}

// Boot is the cloud's answer to a request for nodes.
type Boot int

// The answers.
const (
	Boots      Boot = iota
	Refuses         // the nodes are allocated and never come up
	NoCapacity      // the job waits until it is moved
)

// tick bounds how late the cluster sees that a time has come. It cannot set
// timers, because its clock may jump.
const tick = 25 * time.Millisecond

// Cluster implements scheduler.Scheduler. Close it when done.
type Cluster struct {
	config  Config
	scratch string
	owner   string
	live    *liveCopy

	changed chan struct{}
	wake    chan struct{}
	closing chan struct{}
	stopped chan struct{}
	close   func() error

	taking sync.Mutex // held while endings are on offer
	noting sync.Mutex

	mu      sync.Mutex
	closed  bool
	jobs    []*job
	nodes   []*node
	named   map[string]*node
	endings []scheduler.Job
}

var _ scheduler.Scheduler = (*Cluster)(nil)

// New starts a cluster. The program must have called Init.
func New(config Config) (*Cluster, error) {
	if !initialized.Load() {
		return nil, errors.New("the built-in cluster cannot start jobs: call builtin.Init first in main or TestMain")
	}
	if len(config.Partitions) == 0 {
		return nil, errors.New("the built-in cluster has no partition: give it one")
	}
	if config.Boot == nil {
		config.Boot = func(scheduler.Job) Boot { return Boots }
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	config.FirstID = cmp.Or(config.FirstID, 1)
	config.RequeueDelay = cmp.Or(config.RequeueDelay, 2*time.Minute)
	config.KillWait = cmp.Or(config.KillWait, 10*time.Second)
	scratch, err := makeScratch(cmp.Or(config.Dir, os.TempDir()))
	if err != nil {
		return nil, fmt.Errorf("make the cluster's scratch folder: %w", err)
	}
	c := &Cluster{
		config: config, scratch: scratch, owner: userName(), named: map[string]*node{},
		changed: make(chan struct{}, 1), wake: make(chan struct{}, 1),
		closing: make(chan struct{}), stopped: make(chan struct{}),
	}
	if config.Output != nil {
		c.live = &liveCopy{to: config.Output}
	}
	c.close = sync.OnceValue(c.shutDown)
	go c.run()
	return c, nil
}

func makeScratch(parent string) (string, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(parent, "cluster")
	if err != nil {
		return "", err
	}
	if err := installStandIns(scratch); err != nil {
		return "", errors.Join(err, os.RemoveAll(scratch))
	}
	return scratch, nil
}

// Close kills every job, waits until no process is left and deletes the scratch folder.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) shutDown() error {
	close(c.closing)
	<-c.stopped
	var running []*process
	c.mu.Lock()
	c.closed = true
	for _, j := range c.jobs {
		if j.process != nil {
			running = append(running, j.process)
		}
	}
	c.mu.Unlock()
	killAndWait(running)
	return os.RemoveAll(c.scratch)
}

// Changed implements scheduler.Reader.
func (c *Cluster) Changed() <-chan struct{} { return c.changed }

// run is the controller: it alone asks for nodes.
func (c *Cluster) run() {
	defer close(c.stopped)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-c.closing:
			return
		case <-c.wake:
		case <-ticker.C:
		}
		for _, r := range c.requests() {
			c.answer(r, c.config.Boot(r.shown))
		}
	}
}

// write makes a change under the lock. Whatever has already happened comes
// first, so that a job that has just finished is not taken for a running one.
func (c *Cluster) write(change func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errors.New("the built-in cluster is closed")
	}
	c.advance()
	defer hint(c.changed)
	defer hint(c.wake)
	return change()
}

func hint(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
