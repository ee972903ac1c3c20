package builtin

import (
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// process is the cluster's handle on the shepherd of one attempt.
type process struct {
	terminating chan time.Duration
	killing     chan struct{}
	done        chan struct{}
	status      int // set before done is closed
}

func (c *Cluster) launch(j *job) *process {
	output, errs := j.nameOutput()
	tmpdir := filepath.Join(c.scratch, j.Nodes[0])
	o := orders{
		Args: append([]string{c.scriptPath(j)}, j.args...), Env: c.environment(j, tmpdir),
		Dir: j.workDir, TmpDir: tmpdir,
	}
	p := &process{terminating: make(chan time.Duration, 1), killing: make(chan struct{}, 1), done: make(chan struct{})}
	go func() {
		defer hint(c.wake)
		defer close(p.done)
		if err := p.run(o, output, errs, c.live); err != nil {
			p.status = 1
			if c.live != nil {
				fmt.Fprintf(c.live, "reprise: the job could not run: %v\n", err)
			}
		}
	}()
	return p
}

func (p *process) run(o orders, output, errs string, live *liveCopy) error {
	// The running binary, even if its file has been replaced since.
	cmd := exec.Command("/proc/self/exe")
	cmd.Args = []string{os.Args[0], shepherdMark}
	// In a session of its own it outlives whatever is sent to our process group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	writers := map[string]io.Writer{}
	for _, path := range []string{output, errs} {
		file, err := openOutput(path)
		if err != nil {
			return err
		}
		defer file.Close()
		writers[path] = file
		if live != nil {
			writers[path] = io.MultiWriter(file, live)
		}
	}
	cmd.Stdout, cmd.Stderr = writers[output], writers[errs]
	cmd.WaitDelay = time.Second // in case the job passed its output to a process that is not ours
	leash, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	go p.steer(leash, o)
	err = cmd.Wait()
	if cmd.ProcessState == nil {
		return err
	}
	p.status = exitStatus(cmd.ProcessState.Sys().(syscall.WaitStatus))
	return nil
}

// steer gives the shepherd its orders. A write fails only once it has exited.
func (p *process) steer(leash io.WriteCloser, o orders) {
	defer leash.Close()
	encoder := gob.NewEncoder(leash)
	_ = encoder.Encode(o)
	var overdue <-chan time.Time
	for {
		select {
		case grace := <-p.terminating:
			_ = encoder.Encode(syscall.SIGTERM)
			overdue = time.After(grace)
		case <-overdue:
			return
		case <-p.killing:
			return
		case <-p.done:
			return
		}
	}
}

// terminate sends SIGTERM now, and SIGKILL after grace. It is called once.
func (p *process) terminate(grace time.Duration) { p.terminating <- grace }

func (p *process) over() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func killAndWait(processes []*process) {
	for _, p := range processes {
		hint(p.killing)
	}
	for _, p := range processes {
		<-p.done
	}
}
