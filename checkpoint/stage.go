package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
}

func (s Series) stage(ctx context.Context, m *manifest, target string) (_ *stage, err error) {
	// One name for each series, so that what a killed restore left is cleared by the next.
	st := &stage{m, target, filepath.Join(target, stagePrefix+s.tag()), s.Store.String(), map[string]bool{}}
	st.discard()
	if err := errors.Join(os.MkdirAll(target, 0o777), os.Mkdir(st.dir, 0o700)); err != nil {
		return nil, firstOf(err)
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
			err = errors.Join(os.Symlink(e.target, name), setTime(name, e))
		case st.inPlace[e.path]:
		case e.oneBlock():
			wanted = append(wanted, e)
		default:
			wanted, large = append(wanted, e), append(large, e)
		}
		if err != nil {
			return nil, firstOf(err)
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

// firstOf keeps a message to one line.
func firstOf(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()[0]
	}
	return err
}

func (st *stage) discard() {
	_ = os.RemoveAll(st.dir) // or else the next restore does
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
	return firstOf(errors.Join(err, file.Close()))
}

func (st *stage) write(e *entry, offset int64, data []byte) error {
	flags := os.O_WRONLY
	if e.oneBlock() {
		flags |= os.O_CREATE | os.O_EXCL
	}
	file, err := disk.Open(st.dir+"/"+e.path, flags, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(file.WriteAt(data, offset), file.Close()); err != nil || !e.oneBlock() {
		return firstOf(err)
	}
	return setAttributes(file.Name, e)
}

func setAttributes(name string, e *entry) error {
	mode := e.mode
	if !mode.IsDir() && os.Geteuid() == 0 { // owners are not kept, so these would lend out root's rights
		mode &^= fs.ModeSetuid | fs.ModeSetgid
	}
	if err := os.Chmod(name, mode); err != nil {
		return err
	}
	return setTime(name, e)
}

func setTime(name string, e *entry) error {
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(e.modified)}
	return disk.File{Name: name}.Failed("set the time of", unix.UtimesNanoAt(unix.AT_FDCWD, name, times, unix.AT_SYMLINK_NOFOLLOW))
}

// place moves the checkpoint into the target, and returns where it put what was in the way.
func (st *stage) place() (string, error) {
	aside := &aside{target: st.target}
	if err := st.clearLeftovers(aside); err != nil {
		return aside.dir, err
	}
	moved := map[string]bool{}
	for _, e := range st.entries {
		if moved[filepath.Dir(e.path)] || st.inPlace[e.path] {
			moved[e.path] = true
			continue
		}
		name := filepath.Join(st.target, e.path)
		there, err := os.Lstat(name)
		if err == nil && e.mode.IsDir() && there.IsDir() {
			_ = os.Chmod(name, there.Mode()|0o700) // if it is someone else's, it may be writable anyway
			continue
		} else if err == nil {
			if target, _ := os.Readlink(name); target != "" && target == e.target {
				continue
			}
			err = aside.take(e.path)
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			err = os.Rename(filepath.Join(st.dir, e.path), name)
		}
		if moved[e.path] = true; err != nil {
			return aside.dir, err
		}
	}
	for _, e := range slices.Backward(st.entries) {
		if e.mode.IsDir() {
			if err := setAttributes(filepath.Join(st.target, e.path), e); err != nil && moved[e.path] {
				return aside.dir, err
			}
		}
	}
	return aside.dir, nil
}

// clearLeftovers sets aside what would be taken for part of the checkpoint and is not:
// whatever else its patterns match or, for a whole folder, whatever else is in its subfolders.
func (st *stage) clearLeftovers(aside *aside) error {
	patterns, wanted := st.Patterns, make(map[string]bool, len(st.entries))
	for _, e := range st.entries {
		if wanted[e.path] = true; len(st.Patterns) == 0 && e.mode.IsDir() && !strings.Contains(e.path, "/") {
			patterns = append(patterns, globEscaper.Replace(e.path))
		}
	}
	if len(patterns) == 0 {
		return nil
	}
	scanner, err := newScanner(Source{Dir: st.target, Patterns: patterns}, st.store)
	if err != nil {
		return err
	}
	set, err := scanner.scan()
	if err != nil {
		return err
	}
	return aside.takeAll(set, wanted)
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)
