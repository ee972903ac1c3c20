package builtin

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// descendant names one process for good: a pid alone may pass to another.
type descendant struct {
	pid   int
	birth string
}

// identify reads proc_pid_stat(5). It fails if the process has gone.
func identify(pid int) (d descendant, parent int, ok bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The name, in brackets, may hold anything.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if err != nil || len(fields) < 20 {
		return descendant{}, 0, false
	}
	parent, err = strconv.Atoi(fields[1])
	return descendant{pid, fields[19]}, parent, err == nil
}

// descendants lists the processes below this one, parents first.
func descendants() []descendant {
	entries, _ := os.ReadDir("/proc") // callers look again until no child is left
	children := map[int][]descendant{}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if d, parent, ok := identify(pid); ok {
				children[parent] = append(children[parent], d)
			}
		}
	}
	found := children[os.Getpid()]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
		delete(children, found[i].pid)
	}
	return found
}

func (d descendant) signal(sig syscall.Signal) {
	// The handle is a pidfd, so a process that passes the check is the one signalled.
	handle, err := os.FindProcess(d.pid)
	if err != nil {
		return
	}
	defer func() { _ = handle.Release() }()
	if now, _, ok := identify(d.pid); ok && now == d {
		_ = handle.Signal(sig) // it may have just exited
	}
}

// killDescendants stops them all before it kills any, so that none sees another die.
func killDescendants() {
	var all []descendant
	stopped := map[descendant]bool{}
	// Stopping races with forking, but a few passes catch up with any real job.
	for pass, more := 0, true; more && pass < 10; pass++ {
		all, more = descendants(), false
		for _, d := range all {
			if !stopped[d] {
				d.signal(syscall.SIGSTOP)
				stopped[d], more = true, true
			}
		}
	}
	// Children first, since the kernel wakes a stopped process group that loses its parent.
	for _, d := range slices.Backward(all) {
		d.signal(syscall.SIGKILL)
	}
}
