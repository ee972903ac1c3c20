package checkpoint

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/reprise/reprise/checkpoint/internal/disk"
)

// readFlags open a file safely even if a link or a pipe has just taken its name.
const readFlags = os.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK

// opener opens files that nobody on this host has open for writing. It serves one pass over a set.
type opener struct {
	dir string
	// leases work on local file systems. On NFS a refused lease says nothing about writers.
	leases  bool
	written func() map[string]bool
}

func newOpener(dir string) *opener {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	return &opener{dir, !disk.Shared(dir), sync.OnceValue(func() map[string]bool { return openForWriting(dir) })}
}

// open opens a file and brings f up to date. If keep is set and returns a buffer of the file's size,
// open reads the file into it while the kernel holds any new writer back.
func (o *opener) open(f *found, keep func(size int64) []byte) (file disk.File, content []byte, err error) {
	file, err = disk.Open(o.dir+"/"+f.path, readFlags, 0)
	if err != nil {
		return file, nil, vanished(err, f.path)
	}
	defer func() {
		if err != nil {
			file.Close()
		}
	}()
	if !f.appendOnly {
		leased, written := o.lease(file)
		if written {
			return file, nil, busy("%q is open for writing", f.path)
		} else if leased {
			defer func() { _, _ = unix.FcntlInt(uintptr(file.FD), unix.F_SETLEASE, unix.F_UNLCK) }()
		}
	}
	var stat unix.Stat_t
	if err := unix.Fstat(file.FD, &stat); err != nil {
		return file, nil, vanished(file.Failed("stat", err), f.path)
	}
	if f.version = versionOf(&stat); !f.mode.IsRegular() {
		return file, nil, busy("%q was replaced", f.path)
	}
	if keep != nil {
		if content = keep(f.size); content != nil {
			if err = shrank(file.ReadAt(content, 0), f.path); err == nil && !o.leases {
				err = unchanged(file, *f)
			}
		}
	}
	return file, content, err
}

// probe checks that a file is not open for writing, and is still as it was found.
func (o *opener) probe(f found) error {
	file, err := disk.Open(o.dir+"/"+f.path, readFlags, 0)
	if err != nil {
		return vanished(err, f.path)
	}
	defer file.Close() // which ends the lease
	if !f.appendOnly {
		if _, written := o.lease(file); written {
			return busy("%q is open for writing", f.path)
		}
	}
	var stat unix.Stat_t
	if unix.Fstat(file.FD, &stat) != nil || !versionOf(&stat).same(f.version) {
		return changedError(f.path)
	}
	return nil
}

// lease asks for a read lease, which the kernel grants only if no process can write the file, even by a mapping.
func (o *opener) lease(file disk.File) (leased, written bool) {
	if o.leases {
		if _, err := unix.FcntlInt(uintptr(file.FD), unix.F_SETLEASE, unix.F_RDLCK); err == nil || errors.Is(err, unix.EAGAIN) {
			return err == nil, err != nil
		}
	}
	return false, o.written()[file.Name]
}

// openForWriting lists the files below dir that processes visible in /proc can write.
func openForWriting(dir string) map[string]bool {
	written := map[string]bool{}
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is valid
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, dir) {
			if link, err := os.Lstat(descriptor); err == nil && link.Mode()&0o200 != 0 {
				written[target] = true
			}
		}
	}
	processes, _ := filepath.Glob("/proc/[0-9]*/maps")
	for _, process := range processes {
		mappings, _ := os.ReadFile(process) // it may have ended
		for line := range strings.Lines(string(mappings)) {
			if at := strings.Index(line, " "+dir); at >= 0 && strings.Contains(line[:at], " rw-s ") {
				written[strings.TrimSuffix(line[at+1:], "\n")] = true
			}
		}
	}
	return written
}

// unchanged checks that an open file still holds what it held as f.
func unchanged(file disk.File, f found) error {
	var stat unix.Stat_t
	if err := unix.Fstat(file.FD, &stat); err != nil {
		return vanished(file.Failed("stat", err), f.path)
	}
	now := versionOf(&stat)
	if f.appendOnly && now.size >= f.size || now.same(f.version) {
		return nil
	}
	// Renaming or removing a file moves its change time and leaves its content.
	if moved := unix.Lstat(file.Name, &stat) != nil || stat.Ino != f.inode; moved && now.size == f.size && now.modified == f.modified {
		return nil
	}
	return changedError(f.path)
}

func changedError(name string) error {
	return busy("%q changed while it was read", name)
}
