package checkpoint

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"
)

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
