package checkpoint

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sethvargo/go-retry"
	"github.com/zeebo/xxh3"

	"github.com/reprise/reprise/checkpoint/internal/backoff"
)

// Writer saves to a series that it has claimed. It is not safe for concurrent use.
type Writer struct {
	Series
	// Keep is how many good checkpoints Tidy leaves.
	Keep int
	// Compress starts out set for a remote store.
	Compress bool

	claim Claim
	last  ID
	// parent is the checkpoint that the next one builds on: nil until it is looked for, empty if there is none.
	parent *manifest
}

// Saved is the result of a save.
type Saved struct {
	Info
	// Unchanged: the files are as in the last checkpoint, which this describes; none was added.
	Unchanged bool `json:"unchanged"`
	// Sent is how many bytes went to the store.
	Sent int64 `json:"sent"`
}

// Save adds a checkpoint of the source as it was at one moment, storing only what is new.
// It fails with ErrBusy if the files do not come to rest. Call Tidy afterwards, even after a failure.
func (w *Writer) Save(ctx context.Context, source Source) (Saved, error) {
	scanner, err := newScanner(source, w.Store.String())
	if err != nil {
		return Saved{}, err
	}
	if w.parent == nil {
		if w.parent, err = w.findParent(ctx); err != nil {
			return Saved{}, err
		}
	}
	saved, err := w.save(ctx, scanner)
	if errors.Is(err, ErrDamaged) { // what it built on is lost, so store everything again
		w.parent = new(manifest)
		return w.save(ctx, scanner)
	}
	return saved, err
}

// findParent returns the newest checkpoint, or an empty one if that is in any doubt.
func (w *Writer) findParent(ctx context.Context) (*manifest, error) {
	l, err := w.listUnfenced(ctx)
	if err != nil {
		return nil, err
	}
	if all := l.of(kindManifest); len(all) > 0 && all[0].id.Epoch >= w.claim.Since && l.problem(all[0].id) == "" {
		if m, err := w.readManifest(ctx, l, all[0]); !errors.Is(err, ErrDamaged) {
			if err != nil {
				return nil, err
			}
			return m, nil
		}
	}
	return new(manifest), nil
}

func (w *Writer) save(ctx context.Context, scanner *scanner) (Saved, error) {
	w.last.Sequence++
	s := newSaving(w, scanner)
	var m *manifest
	waits := backoff.Within(scanner.Wait, 200*time.Microsecond, max(20*time.Millisecond, scanner.Wait/200))
	if err := retry.Do(ctx, waits, func(ctx context.Context) (err error) {
		if m, err = s.gather(ctx); errors.Is(err, ErrBusy) {
			return retry.RetryableError(err)
		}
		return err
	}); err != nil {
		return Saved{}, err
	}
	if err := inParallel(ctx, len(s.packers), func(i int) error { return s.flush(ctx, i) }); err != nil {
		return Saved{}, err
	}
	l, err := w.listUnfenced(ctx)
	if err != nil {
		return Saved{}, err
	}
	if err := w.lacks(l, m.Packs); err != nil || l.has(w.parent.ID, kindDamaged) && s.built {
		return Saved{}, errors.Join(ErrDamaged, err)
	}
	if scanner.Vouch != nil {
		if err := scanner.Vouch(s.sighting); err != nil {
			return Saved{}, err
		}
	}
	if all := l.of(kindManifest); len(all) > 0 && all[0].id == w.parent.ID && l.problem(w.parent.ID) == "" && slices.EqualFunc(m.entries, w.parent.entries, sameEntry) {
		w.parent.entries = m.entries // for their stamps
		return Saved{w.parent.Info, true, s.sent.Load()}, nil
	}
	record, err := m.encode()
	if err != nil {
		return Saved{}, err
	}
	if err := w.Store.Create(ctx, w.prefix()+leaf(m.ID, kindManifest), record); err != nil {
		w.parent = nil // it may have been stored all the same
		return Saved{}, err
	}
	w.parent = m
	return Saved{m.Info, false, s.sent.Load() + int64(len(record))}, nil
}

func sameEntry(a, b *entry) bool {
	return a.path == b.path && a.mode == b.mode && a.size == b.size && a.target == b.target &&
		(a.modified == b.modified || a.mode.IsDir()) && slices.EqualFunc(a.blocks, b.blocks, func(a, b block) bool { return a.offset == b.offset && a.hash == b.hash && a.pack == b.pack })
}

// saving is one save under way.
type saving struct {
	upload
	scanner *scanner
	// stored has each file whose blocks are in the store, or on their way.
	stored map[string]*entry
	// built is set if it has blocks from an earlier checkpoint to draw on.
	built    bool
	sighting Sighting
}

// newSaving starts from the parent, less the packs of which under a quarter is still in use:
// storing those blocks again lets such packs go, which bounds the store's size.
func newSaving(w *Writer, scanner *scanner) *saving {
	s := &saving{scanner: scanner, stored: make(map[string]*entry, len(w.parent.entries))}
	s.Series, s.id, s.compress, s.packers = w.Series, w.last, w.Compress, make([]packer, workers())
	s.known = make(map[xxh3.Uint128]location, len(w.parent.entries))
	used := map[*pack]int64{}
	for _, e := range w.parent.entries {
		for _, b := range e.blocks {
			used[b.pack] += (int64(b.stored)*int64(b.length) + int64(b.size) - 1) / int64(b.size)
		}
	}
	for _, e := range w.parent.entries {
		s.stored[e.path] = e
		for _, b := range e.blocks {
			if used[b.pack] >= b.pack.Size/4 {
				s.known[b.hash], s.built = b.location, true
			} else {
				delete(s.stored, e.path)
			}
		}
	}
	return s
}

func (v version) stamp() uint64 {
	var fields [24]byte
	binary.LittleEndian.PutUint64(fields[:], v.device)
	binary.LittleEndian.PutUint64(fields[8:], v.inode)
	binary.LittleEndian.PutUint64(fields[16:], uint64(v.changed))
	return xxh3.Hash(fields[:]) | 1
}

// gather stores the files' blocks and returns their manifest. While too many files have changed
// to hold at once, it stores them one by one and looks again.
func (s *saving) gather(ctx context.Context) (*manifest, error) {
	for pass := 0; ; pass++ {
		set, err := s.scanner.scanFinished()
		if err != nil {
			return nil, err
		}
		if len(s.scanner.Patterns) > 0 && !slices.ContainsFunc(set, func(f found) bool { return f.mode.IsRegular() }) || len(set) == 0 {
			return nil, ErrNoFiles
		}
		var changed []*found
		for i := range set {
			f, e := &set[i], s.stored[set[i].path]
			if f.mode.IsRegular() && (e == nil || e.stamp != f.stamp() || e.size != f.size || e.modified != f.modified) {
				changed = append(changed, f)
				s.total += f.size
			}
		}
		if len(changed) <= maxHeld {
			return s.gatherAtOnce(ctx, set, changed)
		}
		if pass == 3 {
			return nil, busy("%d files keep changing, %q among them", len(changed), changed[0].path)
		}
		if err := s.storeOneByOne(ctx, changed); err != nil {
			return nil, err
		}
	}
}

func (s *saving) storeOneByOne(ctx context.Context, files []*found) error {
	opener := newOpener(s.scanner.Dir)
	newest := slices.MaxFunc(files, func(a, b *found) int { return cmp.Compare(a.changed, b.changed) })
	for start := time.Now(); !newest.settled(time.Now()) && time.Since(start) < 3*time.Second && ctx.Err() == nil; {
		time.Sleep(5 * time.Millisecond)
	}
	return withWorkers(ctx, s.hands(len(files)), len(files), func(worker, i int) error {
		scanned := files[i].version
		file, _, err := opener.open(files[i], nil)
		if err == nil {
			defer file.Close()
			// The next scan shows whether the file changed under the read.
			h := held{found: files[i], file: file, settled: scanned.same(files[i].version)}
			blocks := layOut(file, h.found)
			if err = s.addBlocks(ctx, worker, h, blocks); err == nil {
				s.remember(h, blocks)
			}
		}
		if errors.Is(err, ErrBusy) {
			return nil // left for the next pass
		}
		return err
	})
}

func (s *saving) remember(h held, blocks []block) {
	e := &entry{path: h.path, mode: h.mode, size: h.size, modified: h.modified}
	if e.blocks = slices.DeleteFunc(blocks, func(b block) bool { return b.frame == nil }); h.settled {
		e.stamp = h.stamp()
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.stored[h.path] = e
}

func (s *saving) gatherAtOnce(ctx context.Context, set []found, changed []*found) (*manifest, error) {
	c, err := s.scanner.capture(ctx, set, changed)
	if err != nil {
		return nil, err
	}
	defer c.release()
	type stretch struct {
		held
		blocks []block
	}
	var stretches []stretch
	layouts := make([][]block, len(c.held))
	for i, h := range c.held {
		if h.content != nil {
			h.sparse = false
		} else if !h.settled && !h.appendOnly {
			time.Sleep(10 * time.Millisecond) // so that a write during the read moves the file's times
		}
		layouts[i] = layOut(h.file, h.found)
		for blocks := range slices.Chunk(layouts[i], packSize/blockSize/2) {
			stretches = append(stretches, stretch{h, blocks})
		}
	}
	store := func(worker, i int) error {
		return s.addBlocks(ctx, worker, stretches[i].held, stretches[i].blocks)
	}
	if err := withWorkers(ctx, s.hands(0), len(stretches), store); err != nil {
		return nil, err
	}
	for i, h := range c.held {
		if h.content == nil {
			if err := unchanged(h.file, *h.found); err != nil {
				return nil, err
			}
		}
		s.remember(h, layouts[i])
	}
	s.sighting = sightingOf(set, c.taken)
	return s.describe(c)
}

func (s *saving) describe(c *capture) (*manifest, error) {
	m := &manifest{Info: Info{Name: s.Name, Part: s.Part, ID: s.id, Taken: c.taken}, entries: make([]*entry, 0, len(c.set))}
	if len(s.scanner.Patterns) > 0 {
		m.Patterns = slices.Concat(s.scanner.Patterns, s.scanner.AppendOnly)
	}
	listed := map[*pack]bool{}
	for _, f := range c.set {
		e := s.stored[f.path]
		if !f.mode.IsRegular() {
			e = &entry{path: f.path, mode: f.mode, modified: f.modified}
		}
		if f.mode.Type() == fs.ModeSymlink {
			var err error
			if e.target, err = os.Readlink(filepath.Join(s.scanner.Dir, f.path)); err != nil {
				return nil, vanished(err, f.path)
			}
		}
		if m.entries = append(m.entries, e); !f.mode.IsDir() {
			m.Files, m.Bytes = m.Files+1, m.Bytes+e.size
		}
		for _, b := range e.blocks {
			if !listed[b.pack] {
				listed[b.pack], m.Packs = true, append(m.Packs, b.pack)
			}
		}
	}
	return m, nil
}
