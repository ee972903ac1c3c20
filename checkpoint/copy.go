package checkpoint

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/reprise/reprise/checkpoint/internal/disk"
)

// Copy copies a source's files to a folder, each whole and durably, and sets aside what is in their way.
// It is for results, once nothing writes them. It fails with ErrNoFiles if there are none.
func Copy(ctx context.Context, source Source, to string) (Restored, error) {
	var result Restored
	if err := os.MkdirAll(to, 0o777); err != nil {
		return result, err
	}
	scanner, err := newScanner(source, "")
	if err != nil {
		return result, err
	}
	set, err := scanner.scan()
	if err != nil || len(set) == 0 {
		return result, cmp.Or(err, ErrNoFiles)
	}
	draft, err := os.MkdirTemp(to, ownPrefix+"copy-")
	if err != nil {
		return result, err
	}
	staged := &stage{manifest: new(manifest), target: to, dir: draft, inPlace: map[string]bool{}}
	defer staged.discard()
	for _, f := range set {
		e := &entry{path: f.path, mode: f.mode, modified: f.modified}
		if staged.entries = append(staged.entries, e); !f.mode.IsDir() {
			result.Files, result.Bytes = result.Files+1, result.Bytes+f.size
		}
		if err := cmp.Or(ctx.Err(), staged.copy(filepath.Join(source.Dir, f.path), e)); err != nil {
			return result, err
		}
	}
	aside := &aside{target: to}
	err = staged.moveIn(aside)
	for _, f := range slices.Concat(set, []found{{version: version{mode: fs.ModeDir}}}) {
		if err == nil && f.mode.IsDir() {
			err = disk.Sync(filepath.Join(to, f.path))
		}
	}
	result.Aside = aside.dir
	return result, err
}

func (st *stage) copy(from string, e *entry) (err error) {
	name := filepath.Join(st.dir, e.path)
	if e.mode.IsDir() {
		return os.Mkdir(name, 0o700)
	}
	here, err := os.Lstat(from)
	if there, absent := os.Lstat(filepath.Join(st.target, e.path)); err != nil || absent == nil && os.SameFile(here, there) {
		st.inPlace[e.path] = true
		return err
	}
	if !e.mode.IsRegular() {
		if e.target, err = os.Readlink(from); err != nil {
			return err
		}
		return os.Symlink(e.target, name)
	}
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return cmp.Or(err, out.Sync(), out.Close(), setAttributes(name, e))
}
