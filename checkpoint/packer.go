package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"github.com/reprise/reprise/checkpoint/internal/codec"
	"github.com/reprise/reprise/checkpoint/internal/disk"
)

var zeros [blockSize]byte

// upload stores the blocks of one save, each once.
type upload struct {
	Series
	id       ID
	compress bool
	packers  []packer

	mutex sync.Mutex
	known map[xxh3.Uint128]location

	packs, sent, done atomic.Int64
	total             int64
}

// packer fills one pack at a time, for one worker.
type packer struct {
	buffer []byte
	pack   *pack
	// frame ends the buffer, and is not yet compressed.
	frame *frame
	codec.Coder
	// pays: in the last pack, the bytes that compression spared would have taken over twice
	// as long to write as it spent. The margin is there because the cores are the job's.
	pays   bool
	spent  time.Duration
	spared int64
}

// add stores a block, which fill reads straight into the pack. A block of zeros gets no frame: it is a hole.
func (u *upload) add(ctx context.Context, worker int, b *block, fill func([]byte) error) error {
	p := &u.packers[worker]
	if p.buffer == nil {
		p.buffer = disk.Buffer(packSize)[:0]
	}
	if len(p.buffer)+int(b.length) > cap(p.buffer) {
		if err := u.flush(ctx, worker, true); err != nil {
			return err
		}
	} else if p.frame != nil && p.frame.size+b.length > blockSize {
		u.endFrame(p, false)
	}
	at := len(p.buffer)
	data := p.buffer[at : at+int(b.length)]
	if err := fill(data); err != nil {
		return err
	}
	if u.Progress != nil {
		u.Progress(u.done.Add(int64(b.length)), u.total)
	}
	if bytes.Equal(data, zeros[:len(data)]) {
		return nil
	}
	b.hash = xxh3.Hash128(data)
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if b.location = u.known[b.hash]; b.frame != nil {
		return nil
	}
	if p.pack == nil {
		p.pack = &pack{Key: leaf(u.id, kindPack, strconv.FormatInt(u.packs.Add(1), 10))}
	}
	if p.frame == nil {
		p.frame = &frame{pack: p.pack, at: int32(at)}
	}
	b.location = location{p.frame.size, p.frame}
	u.known[b.hash], p.frame.size, p.buffer = b.location, p.frame.size+b.length, p.buffer[:at+len(data)]
	return nil
}

// endFrame compresses the open frame if that is wanted, or to learn what it would gain.
func (u *upload) endFrame(p *packer, asSample bool) {
	f := p.frame
	if p.frame, f.stored = nil, f.size; !u.compress && !p.pays && !asSample {
		return
	}
	start := time.Now()
	var encoded []byte
	if encoded, f.method = p.Encode(p.buffer[f.at:]); f.method != codec.Raw {
		p.buffer, f.stored = append(p.buffer[:f.at], encoded...), int32(len(encoded))
	}
	p.spent, p.spared = p.spent+time.Since(start), p.spared+int64(f.size-f.stored)
}

func (u *upload) flush(ctx context.Context, worker int, more bool) error {
	p := &u.packers[worker]
	if p.pack == nil {
		return nil
	}
	if p.frame != nil {
		u.endFrame(p, more)
	}
	full, data, start := p.pack, p.buffer, time.Now()
	full.Size, p.pack, p.buffer = int64(len(data)), nil, data[:0]
	u.sent.Add(full.Size)
	err := u.Store.Create(ctx, u.prefix()+full.Key, data)
	p.pays, p.spent, p.spared = time.Since(start)*time.Duration(p.spared)/time.Duration(full.Size) > 2*p.spent, 0, 0
	return err
}

// hands is how many workers share some files. Each makes a pack, so little work gets few.
// So do very many files, whose entries need the memory.
func (u *upload) hands(files int) int {
	if files > 20_000 {
		return min(len(u.packers), 4)
	}
	return int(min(int64(len(u.packers)), 1+(u.total+int64(files)<<14)>>21))
}

// layOut cuts a file into blocks on a fixed grid, leaving out its holes.
func layOut(file disk.File, f *found) []block {
	var blocks []block
	for at, end := int64(0), f.size; at < f.size; at = end {
		if f.sparse {
			start, err := unix.Seek(file.FD, at, unix.SEEK_DATA)
			if errors.Is(err, unix.ENXIO) {
				break
			}
			if end = f.size; err == nil {
				at = start
				if hole, err := unix.Seek(file.FD, at, unix.SEEK_HOLE); err == nil && hole > at {
					end = min(hole, f.size)
				}
			}
		}
		for at < end {
			next := min(end, at/blockSize*blockSize+blockSize)
			blocks, at = append(blocks, block{offset: at, length: int32(next - at)}), next
		}
	}
	return blocks
}

// addBlocks stores some blocks of a held file.
func (u *upload) addBlocks(ctx context.Context, worker int, h held, blocks []block) error {
	for i := range blocks {
		if err := u.add(ctx, worker, &blocks[i], func(data []byte) error {
			if h.content != nil {
				copy(data, h.content[blocks[i].offset:])
				return nil
			}
			return shrank(h.file.ReadAt(data, blocks[i].offset), h.path)
		}); err != nil {
			return err
		}
	}
	return nil
}
