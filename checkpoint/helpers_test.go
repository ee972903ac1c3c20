package checkpoint

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reprise/reprise/checkpoint/store"
)

func check(t testing.TB, err error) {
	t.Helper()
	expect(t, err, nil)
}

func expect(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func newSeries(t testing.TB) Series {
	opened, err := store.Open(t.TempDir())
	check(t, err)
	return Series{Store: opened, Name: "job"}
}

func claim(t testing.TB, s Series, owner Owner) *Writer {
	t.Helper()
	w, err := s.Claim(t.Context(), owner)
	check(t, err)
	return w
}

func save(t testing.TB, w *Writer, source Source) Saved {
	t.Helper()
	saved, err := w.Save(t.Context(), source)
	check(t, err)
	_, err = w.Tidy(t.Context())
	check(t, err)
	return saved
}

// restored returns what a restore into an empty folder gives.
func restored(t testing.TB, s Series) (tree, Restored) {
	t.Helper()
	dir := t.TempDir()
	result, err := s.Restore(t.Context(), dir, ID{})
	check(t, err)
	return treeOf(t, dir), result
}

// write writes pairs of names and contents.
func write(t testing.TB, dir string, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		name := filepath.Join(dir, pairs[i])
		check(t, os.MkdirAll(filepath.Dir(name), 0o755))
		check(t, os.WriteFile(name, []byte(pairs[i+1]), 0o644))
	}
}

func holdsText(t testing.TB, dir, name, want string) {
	t.Helper()
	if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
		t.Fatalf("%s holds %.40q, want %.40q", name, got, want)
	}
}

func noise(seed, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data)
	return string(data)
}

// tree has the mode, time and content of everything in a folder.
type tree map[string]string

func treeOf(t testing.TB, dir string) tree {
	t.Helper()
	found := tree{}
	check(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == dir {
			return err
		}
		content, _ := os.Readlink(name)
		if info.Mode().IsRegular() {
			data, err := os.ReadFile(name)
			check(t, err)
			content = fmt.Sprintf("%x", sha256.Sum256(data))
		}
		found[strings.TrimPrefix(name, dir+"/")] = fmt.Sprint(info.Mode(), info.ModTime().UnixNano(), " ", content)
		return nil
	}))
	return found
}

func (got tree) mustEqual(t testing.TB, want tree) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Fatalf("got  %q\nwant %q", got, want)
	}
}

func storedBytes(t testing.TB, s Series) (total int64, objects []store.Object) {
	objects, err := s.Store.List(t.Context(), "")
	check(t, err)
	for _, o := range objects {
		total += o.Size
	}
	return total, objects
}

// meddled is a store that calls a function before each call, which can fail it.
type meddled struct {
	store.Store
	before func(operation, key string) error
}

func (m meddled) Create(ctx context.Context, key string, data []byte) error {
	if err := m.before("create", key); err != nil {
		return err
	}
	return m.Store.Create(ctx, key, data)
}

func (m meddled) Read(ctx context.Context, key string, offset int64, p []byte) error {
	if err := m.before("read", key); err != nil {
		return err
	}
	return m.Store.Read(ctx, key, offset, p)
}

func (m meddled) Delete(ctx context.Context, key string) error {
	if err := m.before("delete", key); err != nil {
		return err
	}
	return m.Store.Delete(ctx, key)
}

var errKilled = errors.New("killed")

// killedAfter returns the series as seen by a process that dies after so many writes.
func killedAfter(s Series, writes int) Series {
	var mutex sync.Mutex
	s.Store = meddled{s.Store, func(operation, _ string) error {
		mutex.Lock()
		defer mutex.Unlock()
		if operation != "read" {
			writes--
		}
		if writes < 0 {
			return errKilled
		}
		return nil
	}}
	return s
}

// interrupted returns the series with something happening just before the first such call on a kind of object.
func interrupted(s Series, operation string, k kind, happen func()) Series {
	once := sync.OnceFunc(happen)
	s.Store = meddled{s.Store, func(called, key string) error {
		if called == operation && strings.HasSuffix(key, string(k)) {
			once()
		}
		return nil
	}}
	return s
}

// later makes sure that what is written next has a later time than what was written before.
func later() { time.Sleep(25 * time.Millisecond) }
