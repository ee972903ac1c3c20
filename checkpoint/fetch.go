package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/reprise/reprise/checkpoint/internal/disk"
	"github.com/reprise/reprise/checkpoint/store"
)

const (
	// spanSize is the most that is read from a pack, or handed on, at once.
	spanSize = 4 << 20
	// maxGap is the most unwanted bytes that are read to spare a request.
	maxGap = blockSize
)

// piece is a block of a file.
type piece struct {
	*entry
	*block
}

// spans groups the files' blocks into runs that one read of one pack can serve.
func spans(files []*entry) (all [][]piece, total int64) {
	var packs []*pack
	byPack := map[*pack][]piece{}
	for _, e := range files {
		for i := range e.blocks {
			b := &e.blocks[i]
			if byPack[b.pack] == nil {
				packs = append(packs, b.pack)
			}
			byPack[b.pack], total = append(byPack[b.pack], piece{e, b}), total+int64(b.length)
		}
	}
	for _, p := range packs {
		pieces := byPack[p]
		slices.SortStableFunc(pieces, func(a, b piece) int { return cmp.Compare(a.at, b.at) })
		start := 0
		for i, next := range pieces {
			if i > 0 && (next.at+next.stored-pieces[start].at > spanSize || next.at-pieces[i-1].at-pieces[i-1].stored > maxGap) {
				all, start = append(all, pieces[start:i]), i
			}
		}
		all = append(all, pieces[start:])
	}
	return all, total
}

// fetcher holds one worker's buffers.
type fetcher struct {
	stored, plain []byte
	coder
}

// fetchBlocks reads and verifies the files' blocks, and hands them on in stretches, concurrently.
func (s Series) fetchBlocks(ctx context.Context, files []*entry, use func(e *entry, offset int64, data []byte) error) error {
	all, total := spans(files)
	fetchers := make([]fetcher, workers())
	var done atomic.Int64
	return withWorkers(ctx, len(all), func(ctx context.Context, worker, i int) error {
		f, pieces := &fetchers[worker], all[i]
		if f.stored == nil {
			f.stored, f.plain = disk.Buffer(spanSize), disk.Buffer(spanSize)
		}
		from, to, key := pieces[0].at, int32(0), pieces[0].pack.Key
		for _, p := range pieces {
			to = max(to, p.at+p.stored)
		}
		if err := s.Store.Read(ctx, s.prefix()+key, int64(from), f.stored[:to-from]); errors.Is(err, store.ErrNotFound) {
			return fmt.Errorf("%w: %s is missing or cut short", ErrDamaged, key)
		} else if err != nil {
			return err
		}
		for len(pieces) > 0 {
			data, n, err := f.stretch(pieces, from)
			if err == nil {
				err = use(pieces[0].entry, pieces[0].offset, data)
			}
			if err != nil {
				return err
			}
			if pieces = pieces[n:]; s.Progress != nil {
				s.Progress(done.Add(int64(len(data))), total)
			}
		}
		return nil
	})
}

// stretch returns the verified content of the first n pieces, which follow each other in one file.
// Those stored raw and end to end are not copied.
func (f *fetcher) stretch(pieces []piece, from int32) (data []byte, n int, err error) {
	first, size := pieces[0], int32(0)
	if data = f.plain; first.codec == raw {
		data = f.stored[first.at-from:]
	}
	for _, p := range pieces {
		if p.entry != first.entry || p.offset != first.offset+int64(size) || int(size+p.length) > len(data) ||
			first.codec == raw && (p.codec != raw || p.at != first.at+size) {
			break
		}
		plain := data[size : size+p.length]
		if first.codec != raw {
			err = f.decode(plain, f.stored[p.at-from:][:p.stored], p.codec)
		}
		if err != nil || xxh3.Hash128(plain) != p.hash {
			break
		}
		size, n = size+p.length, n+1
	}
	if n == 0 {
		return nil, 0, fmt.Errorf("%w: a block of %q in %s fails its checksum", ErrDamaged, first.path, first.pack.Key)
	}
	return data[:size], n, nil
}
