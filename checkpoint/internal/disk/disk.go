// Package disk does file I/O with as few system calls and copies as Linux allows.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// File is an open file. Unlike os.File, opening one costs a single system call.
type File struct {
	FD   int
	Name string
}

// Open opens a file as os.OpenFile does.
func Open(name string, flags int, mode uint32) (File, error) {
	for {
		fd, err := unix.Open(name, flags|unix.O_CLOEXEC, mode)
		if !errors.Is(err, unix.EINTR) {
			file := File{fd, name}
			return file, file.Failed("open", err)
		}
	}
}

// Failed names the file and the operation in err, unless that is nil.
func (f File) Failed(operation string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: operation, Path: f.Name, Err: err}
}

// Close closes the file.
func (f File) Close() error { return f.Failed("close", unix.Close(f.FD)) }

// Sync makes the file durable.
func (f File) Sync() error { return f.Failed("sync", unix.Fsync(f.FD)) }

// ReadAt fills p, or fails with io.ErrUnexpectedEOF.
func (f File) ReadAt(p []byte, offset int64) error {
	return f.Failed("read", f.transfer(unix.Pread, p, offset))
}

// WriteAt writes all of p.
func (f File) WriteAt(p []byte, offset int64) error {
	return f.Failed("write", f.transfer(unix.Pwrite, p, offset))
}

// SetAttributes sets the file's permissions, and its time of modification in nanoseconds.
func (f File) SetAttributes(mode uint32, modified int64) error {
	if err := unix.Fchmod(f.FD, mode); err != nil {
		return f.Failed("chmod", err)
	}
	times := [2]unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(modified)}
	if _, _, failure := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(f.FD), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); failure != 0 {
		return f.Failed("set the time of", failure)
	}
	return nil
}

func (f File) transfer(call func(int, []byte, int64) (int, error), p []byte, offset int64) error {
	for len(p) > 0 {
		switch n, err := call(f.FD, p, offset); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case n == 0:
			return io.ErrUnexpectedEOF
		default:
			p, offset = p[n:], offset+int64(n)
		}
	}
	return nil
}

// Sync makes a file, or a folder's entries, durable.
func Sync(name string) error {
	file, err := Open(name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Sync(); !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// Shared says whether a path is on a network file system, which other hosts may write too.
func Shared(name string) bool {
	const lustre, gpfs, beegfs, weka, panfs = 0x0bd00bd0, 0x47504653, 0x19830326, 0x18031977, 0xaad7aaea
	var info unix.Statfs_t
	if unix.Statfs(name, &info) != nil {
		return false
	}
	switch uint32(info.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC,
		unix.CEPH_SUPER_MAGIC, unix.V9FS_MAGIC, lustre, gpfs, beegfs, weka, panfs:
		return true
	}
	return false
}
