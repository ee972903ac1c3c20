package probe

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise/reprise/health"
)

const mib = 1 << 20

func (n Node) cpus(context.Context) health.Result {
	r := health.Measured(health.CPUs, float64(runtime.NumCPU()), "CPUs")
	if runtime.NumCPU() < n.Standard.VCPUs {
		return r.Mark(health.Fail, "%d of %d CPUs are there", runtime.NumCPU(), n.Standard.VCPUs)
	}
	return r
}

func system() (memoryMiB int64, booted time.Time) {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // it fails only for a bad pointer
	return int64(info.Totalram) * int64(info.Unit) / mib, time.Now().Add(-time.Duration(info.Uptime) * time.Second)
}

func (n Node) memory(context.Context) health.Result {
	has, _ := system()
	least := n.LeastMemoryMiB
	if least == 0 {
		least = n.Standard.MemoryMiB * 85 / 100 // the hypervisor and the kernel keep a share
	}
	r := health.Measured(health.Memory, float64(has), "MiB")
	if has < least {
		return r.Mark(health.Fail, "%d MiB is there, and its definition needs %d", has, least)
	}
	return r
}

// scratch writes a file, and reads it back from the disk. A disk's speed varies too much to judge.
func (n Node) scratch(ctx context.Context) health.Result {
	// A call to a dead disk cannot be interrupted, so it is left behind.
	done := make(chan health.Result, 1)
	go func() {
		const megabytes = 32
		began := time.Now()
		err := writeAndRead(n.Settings.Scratch, megabytes)
		switch {
		case err == nil:
			done <- health.Measured(health.Scratch, megabytes*mib/1e6/time.Since(began).Seconds(), "MB/s")
		case errors.Is(err, errChanged), errors.Is(err, unix.EIO), errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EROFS):
			done <- health.Result{Metric: health.Scratch}.Mark(health.Fail, "%v", err)
		default:
			done <- health.Undecided(health.Scratch, "%v: set health.scratch to a folder on the node's own disk", err)
		}
	}()
	select {
	case r := <-done:
		return r
	case <-ctx.Done():
		return stopped(ctx, health.Scratch)
	}
}

var errChanged = errors.New("the scratch disk gave back other bytes than were written")

func writeAndRead(folder string, megabytes int) error {
	file, err := os.CreateTemp(folder, "reprise-check-")
	if err != nil {
		return err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return err
	}
	pattern := func() io.Reader { return rand.NewChaCha8([32]byte{}) }
	if _, err := io.CopyN(file, pattern(), int64(megabytes)*mib); err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)); err != nil {
		return err
	}
	written, got, want := pattern(), make([]byte, mib), make([]byte, mib)
	for i := range int64(megabytes) {
		if _, err := file.ReadAt(got, i*mib); err != nil {
			return err
		}
		if _, _ = written.Read(want); !bytes.Equal(got, want) {
			return errChanged
		}
	}
	return nil
}
