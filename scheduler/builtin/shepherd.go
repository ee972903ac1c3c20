package builtin

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A shepherd is a copy of this program that runs one attempt's script. As a
// subreaper it stays the ancestor of all that the script starts, and it kills
// them when its standard input closes, which happens however the cluster ends.
const shepherdMark = "(job shepherd)"

// killPatience ends the wait for a process that cannot be killed, such as one under sudo.
const killPatience = 30 * time.Second

var initialized atomic.Bool

// Init must come first in main, and in the TestMain of a package that starts a
// cluster. In the copies of the program that watch over jobs it does not return.
func Init() {
	if len(os.Args) == 2 && os.Args[1] == shepherdMark {
		status, err := shepherd()
		if err != nil {
			fmt.Fprintf(os.Stderr, "reprise: %v\n", err)
			status = max(status, 1)
		}
		// Not os.Exit, whose hooks in a test binary would slow every job and print in its output.
		syscall.Exit(status)
	}
	initialized.Store(true)
}

// orders come first on a shepherd's standard input. Signals to pass on follow.
type orders struct {
	Args   []string
	Env    []string
	Dir    string
	TmpDir string
}

func shepherd() (status int, err error) {
	leash := gob.NewDecoder(os.Stdin)
	var o orders
	if err := leash.Decode(&o); err != nil {
		return 0, fmt.Errorf("read the job's orders: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 0, fmt.Errorf("this system cannot keep track of a job's processes: %w", err)
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	if err := os.Mkdir(o.TmpDir, 0o700); err != nil {
		return 0, err
	}
	defer wipe(o.TmpDir)

	runtime.LockOSThread() // Pdeathsig follows the thread that forked
	cmd := exec.Command(o.Args[0], o.Args[1:]...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = o.Env, o.Dir, os.Stdout, os.Stderr
	// In a group of its own, the script's `kill 0` spares the shepherd.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("the script did not start (%w): check the interpreter on its #! line", errors.Unwrap(err))
	}
	exited, empty := reap(cmd.Process.Pid)

	signals := make(chan syscall.Signal)
	go func() {
		defer close(signals)
		for sig := syscall.Signal(0); leash.Decode(&sig) == nil; {
			signals <- sig
		}
	}()
	status = 128 + int(syscall.SIGKILL)
	// Once warned, all have until the leash closes, even if the script leaves first.
	for warned := false; ; {
		select {
		case sig, held := <-signals:
			if held {
				warned = true
				for _, d := range descendants() {
					d.signal(syscall.SIGCONT)
					d.signal(sig)
				}
				continue
			}
		case status = <-exited:
			if warned {
				continue
			}
		case <-empty:
			select {
			case status = <-exited:
			default:
			}
		case <-stop:
		}
		return status, killUntil(empty)
	}
}

// reap collects every child, adopted or not, until there are none.
func reap(script int) (exited <-chan int, empty <-chan struct{}) {
	status, none := make(chan int, 1), make(chan struct{})
	go func() {
		defer close(none)
		for {
			var ended syscall.WaitStatus
			pid, err := syscall.Wait4(-1, &ended, syscall.WALL, nil)
			if errors.Is(err, syscall.ECHILD) {
				return
			}
			if pid == script {
				status <- exitStatus(ended)
				script = 0 // the number may be used again
			}
		}
	}()
	return status, none
}

func killUntil(empty <-chan struct{}) error {
	for giveUp := time.After(killPatience); ; {
		killDescendants()
		select {
		case <-empty:
			return nil
		case <-giveUp:
			return errors.New("some of the job's processes cannot be killed: end them by hand")
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func exitStatus(ended syscall.WaitStatus) int {
	if ended.Signaled() {
		return 128 + int(ended.Signal())
	}
	return ended.ExitStatus()
}

// wipe deletes a node's disk, read-only folders included. Close reports what is left.
func wipe(dir string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}
