package checkpoint

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"
)

// place moves the checkpoint into the target, and returns where it put what was in the way.
func (st *stage) place() (string, error) {
	aside := &aside{target: st.target}
	for _, folder := range st.locked {
		_ = os.Chmod(filepath.Join(st.target, folder), 0o700) // if it is someone else's, it may be writable anyway
	}
	err := st.clearLeftovers(aside)
	if err == nil {
		err = st.moveIn(aside)
	}
	return aside.dir, err
}

func (st *stage) moveIn(aside *aside) error {
	moved := map[string]bool{}
	for _, e := range st.entries {
		if moved[filepath.Dir(e.path)] || st.inPlace[e.path] {
			moved[e.path] = true
			continue
		}
		name := filepath.Join(st.target, e.path)
		there, err := os.Lstat(name)
		if err == nil && e.mode.IsDir() && there.IsDir() {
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
			return err
		}
	}
	for _, e := range slices.Backward(st.entries) {
		if e.mode.IsDir() {
			if err := setAttributes(filepath.Join(st.target, e.path), e); err != nil && moved[e.path] {
				return err
			}
		}
	}
	return nil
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

// aside moves what is in a restore's way into a new hidden folder of the target.
type aside struct{ target, dir string }

func (a *aside) take(relative string) (err error) {
	if a.dir == "" {
		if a.dir, err = os.MkdirTemp(a.target, ownPrefix+"aside-"+time.Now().UTC().Format("20060102T150405")+"-"); err != nil {
			return err
		}
	}
	to := filepath.Join(a.dir, relative)
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	if _, err := os.Lstat(to); err == nil { // a folder, some of which has gone ahead
		to += "." + rand.Text()[:4]
	}
	return os.Rename(filepath.Join(a.target, relative), to)
}

// takeAll sets aside all of a set but the wanted. A folder goes only if that leaves it empty.
func (a *aside) takeAll(set []found, wanted map[string]bool) error {
	for _, f := range slices.Backward(set) {
		switch {
		case wanted[f.path]:
		case f.mode.IsDir():
			_ = syscall.Rmdir(filepath.Join(a.target, f.path)) // fails if it holds anything else
		default:
			if err := a.take(f.path); err != nil {
				return err
			}
		}
	}
	return nil
}

// tag stands for the series in the name of a file.
func (s Series) tag() string { return fmt.Sprintf("%016x", xxh3.HashString(s.prefix())) }
