package checkpoint

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"github.com/reprise/reprise/checkpoint/internal/disk"
)

const stagePrefix = ownPrefix + "restore-"

// stage is a verified checkpoint, waiting in a hidden folder inside its target.
type stage struct {
	*manifest
	target, dir string
	store       string
	// inPlace has the files that the target already holds.
	inPlace map[string]bool
	// locked has the folders that it holds, but that cannot be written.
	locked []string
	writer disk.Writer
}

func (s Series) stage(ctx context.Context, m *manifest, target string) (_ *stage, err error) {
	// One name for each series, so that what a killed restore left is cleared by the next.
	st := &stage{manifest: m, target: target, dir: filepath.Join(target, stagePrefix+s.tag()), store: s.Store.String(), inPlace: map[string]bool{}}
	st.discard()
	if err := cmp.Or(os.MkdirAll(target, 0o777), os.Mkdir(st.dir, 0o700)); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			st.discard()
		}
	}()
	if err := st.findInPlace(ctx); err != nil {
		return nil, err
	}
	var wanted, large []*entry
	for _, e := range m.entries {
		switch name := st.dir + "/" + e.path; {
		case e.mode.IsDir():
			err = os.Mkdir(name, 0o700)
		case !e.mode.IsRegular():
			err = cmp.Or(os.Symlink(e.target, name), setTime(name, e))
		case st.inPlace[e.path]:
		case e.oneBlock():
			wanted = append(wanted, e)
		default:
			wanted, large = append(wanted, e), append(large, e)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := inParallel(ctx, len(large), func(i int) error { return st.allocate(large[i]) }); err != nil {
		return nil, err
	}
	if err := s.fetchBlocks(ctx, wanted, st.write); err != nil {
		return nil, err
	}
	return st, inParallel(ctx, len(large), func(i int) error { return setAttributes(st.dir+"/"+large[i].path, large[i]) })
}

func (st *stage) discard() {
	if st != nil {
		_ = os.RemoveAll(st.dir) // or else the next restore does
	}
}

// oneBlock says whether the file can be made in a single write.
func (e *entry) oneBlock() bool { return len(e.blocks) == 1 && int64(e.blocks[0].length) == e.size }

// findInPlace finds the files that need no restoring, as on storage that outlived the node.
func (st *stage) findInPlace(ctx context.Context) error {
	var alike []*entry
	isFolder := map[string]bool{".": true}
	for _, e := range st.entries {
		var stat unix.Stat_t
		if isFolder[filepath.Dir(e.path)] && unix.Lstat(st.target+"/"+e.path, &stat) == nil {
			v := versionOf(&stat)
			if v.mode.IsDir() && e.mode.IsDir() && v.mode&0o700 != 0o700 {
				st.locked = append(st.locked, e.path)
			}
			if isFolder[e.path] = v.mode.IsDir(); e.mode.IsRegular() && v.mode == e.mode && v.size == e.size && v.modified == e.modified {
				alike = append(alike, e)
			}
		}
	}
	same, buffers := make([]bool, len(alike)), make([][]byte, workers())
	err := withWorkers(ctx, workers(), len(alike), func(worker, i int) error {
		if buffers[worker] == nil {
			buffers[worker] = make([]byte, blockSize)
		}
		same[i] = holds(st.target+"/"+alike[i].path, alike[i], buffers[worker])
		return nil
	})
	for i, e := range alike {
		st.inPlace[e.path] = same[i]
	}
	return err
}

// holds says whether a file of the entry's size has its content.
func holds(name string, e *entry, buffer []byte) bool {
	file, err := disk.Open(name, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	at := int64(0)
	for _, b := range append(slices.Clip(e.blocks), block{offset: e.size}) {
		for ; at < b.offset; at += blockSize {
			if hole := buffer[:min(blockSize, b.offset-at)]; file.ReadAt(hole, at) != nil || string(hole) != string(zeros[:len(hole)]) {
				return false
			}
		}
		if data := buffer[:b.length]; len(data) > 0 && (file.ReadAt(data, b.offset) != nil || xxh3.Hash128(data) != b.hash) {
			return false
		}
		at = b.offset + int64(b.length)
	}
	return true
}

// allocate makes a file at its full size, with room for its data and none for its holes.
func (st *stage) allocate(e *entry) error {
	file, err := disk.Open(st.dir+"/"+e.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = file.Failed("truncate", unix.Ftruncate(file.FD, e.size))
	for i, from := 0, 0; i < len(e.blocks); i++ {
		if end := e.blocks[i].offset + int64(e.blocks[i].length); i+1 == len(e.blocks) || e.blocks[i+1].offset != end {
			_ = unix.Fallocate(file.FD, 0, e.blocks[from].offset, end-e.blocks[from].offset) // only for speed
			from = i + 1
		}
	}
	return cmp.Or(err, file.Close())
}

func (st *stage) write(e *entry, offset int64, data []byte) error {
	if e.oneBlock() {
		file, err := disk.Open(st.dir+"/"+e.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		return cmp.Or(file.WriteAt(data, 0), file.SetAttributes(e.permissions(), e.modified), file.Close())
	}
	file, err := disk.Open(st.dir+"/"+e.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return cmp.Or(st.writer.WriteAt(file, data, offset), file.Close())
}

// permissions are the entry's as Unix has them.
func (e *entry) permissions() uint32 {
	bits := uint32(e.mode.Perm())
	for bit, mode := range specialBits {
		if e.mode&mode != 0 {
			bits |= unix.S_ISVTX << bit
		}
	}
	if !e.mode.IsDir() && bits&(unix.S_ISUID|unix.S_ISGID) != 0 && os.Geteuid() == 0 { // owners are not kept, so these would lend out root's rights
		bits &^= unix.S_ISUID | unix.S_ISGID
	}
	return bits
}

func setAttributes(name string, e *entry) error {
	if err := unix.Chmod(name, e.permissions()); err != nil {
		return disk.File{Name: name}.Failed("chmod", err)
	}
	return setTime(name, e)
}

func setTime(name string, e *entry) error {
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(e.modified)}
	return disk.File{Name: name}.Failed("set the time of", unix.UtimesNanoAt(unix.AT_FDCWD, name, times, unix.AT_SYMLINK_NOFOLLOW))
}
