package checkpoint

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/reprise/reprise/checkpoint/internal/codec"
)

const (
	magic         = "REPRISE"
	formatVersion = 1
	blockSize     = codec.MaxSize
	packSize      = 8 << 20
	maxManifest   = 1 << 30
)

// seal wraps an object with the format's version and a checksum.
func seal(content []byte) []byte {
	sealed := slices.Concat([]byte(magic), []byte{formatVersion}, content)
	return binary.LittleEndian.AppendUint64(sealed, xxh3.Hash(sealed))
}

func unseal(sealed []byte) ([]byte, error) {
	end := len(sealed) - 8
	if end <= len(magic) || !bytes.HasPrefix(sealed, []byte(magic)) || binary.LittleEndian.Uint64(sealed[end:]) != xxh3.Hash(sealed[:end]) {
		return nil, fmt.Errorf("%w: its record fails its checksum", ErrDamaged)
	}
	if sealed[len(magic)] != formatVersion {
		return nil, ErrNewer
	}
	return sealed[len(magic)+1 : end], nil
}

// manifest is one checkpoint: a JSON header, then its entries in a compact form.
type manifest struct {
	Info
	// Patterns chose the files; none means the whole folder.
	Patterns []string `json:"patterns,omitempty"`
	Packs    []*pack  `json:"packs"`

	entries []*entry // each after its folder
	encoded []byte   // the entries, until decodeEntries
}

// pack is a stored object that holds frames end to end.
type pack struct {
	Key  string `json:"key"`
	Size int64  `json:"size"`
}

// entry is a file, folder or symbolic link.
type entry struct {
	path     string
	mode     fs.FileMode
	size     int64
	modified int64 // nanoseconds since 1970
	// stamp stands for the file's inode and change time. Zero vouches for nothing.
	stamp  uint64
	target string
	blocks []block // in order; the gaps are holes
}

// block is a stretch of a file.
type block struct {
	offset int64
	hash   xxh3.Uint128
	length int32
	location
}

// location is where a block's bytes are, in a frame once that is expanded.
type location struct {
	within int32
	*frame
}

// frame is a stretch of a pack that is compressed as one: a whole block, or several short ones.
type frame struct {
	pack             *pack
	at, stored, size int32
	method           codec.Method
}

func (m *manifest) encode() ([]byte, error) {
	var body []byte
	put := func(numbers ...int64) {
		for _, n := range numbers {
			body = binary.AppendVarint(body, n)
		}
	}
	index := map[*pack]int64{}
	for i, p := range m.Packs {
		index[p] = int64(i)
	}
	frames, previous := map[*frame]int64{}, new(entry)
	for _, e := range m.entries {
		put(int64(len(e.path)), int64(len(e.target)), int64(e.mode), e.size, e.modified-previous.modified, int64(len(e.blocks)))
		body = binary.LittleEndian.AppendUint64(append(append(body, e.path...), e.target...), e.stamp)
		end := int64(0)
		for _, b := range e.blocks {
			// A frame is spelled out where it first occurs, and later named by how many came after it.
			if number, seen := frames[b.frame]; seen {
				put(int64(len(frames)) - number)
			} else {
				frames[b.frame] = int64(len(frames))
				put(0, index[b.pack], int64(b.at), int64(b.stored), int64(b.size), int64(b.method))
			}
			put(b.offset-end, int64(b.within), int64(b.length))
			body = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(body, b.hash.Hi), b.hash.Lo)
			end = b.offset + int64(b.length)
		}
		previous = e
	}
	if len(body) > maxManifest {
		return nil, fmt.Errorf("%d files of %d bytes are too much for one checkpoint; save fewer", m.Files, m.Bytes)
	}
	header, err := json.Marshal(m)
	return seal(codec.Squeeze(binary.AppendVarint(append(header, '\n'), int64(len(body))), body)), err
}

var errMalformed = fmt.Errorf("%w: its manifest is malformed", ErrDamaged)

func (m *manifest) decodeHeader(data []byte) error {
	header, rest, _ := bytes.Cut(data, []byte("\n"))
	if json.Unmarshal(header, m) != nil || slices.ContainsFunc(m.Packs, func(p *pack) bool { return p == nil || p.Size <= 0 || p.Size > packSize }) {
		m.Packs = nil
		return errMalformed
	}
	m.encoded = rest
	return nil
}

// decodeEntries accepts only entries that stay inside the folder they are restored to.
func (m *manifest) decodeEntries() error {
	in := cursor{data: m.encoded}
	body := make([]byte, in.number(0, min(maxManifest, int64(len(m.encoded))<<12)))
	if in.bad || codec.Expand(body, in.data) != nil {
		return errMalformed
	}
	m.encoded, in = nil, cursor{data: body}
	var frames []*frame
	isFolder, modified := map[string]bool{".": true}, int64(0)
	for len(in.data) > 0 {
		pathLength, targetLength := in.number(1, 4096), in.number(0, 4096)
		e := &entry{mode: fs.FileMode(in.number(0, math.MaxUint32)), size: in.number(0, 1<<60)}
		modified += in.number(math.MinInt64, math.MaxInt64)
		e.modified, e.blocks = modified, make([]block, in.number(0, int64(len(in.data))/16))
		e.path, e.target, e.stamp = string(in.take(pathLength)), string(in.take(targetLength)), binary.LittleEndian.Uint64(in.take(8))
		frames = m.decodeBlocks(&in, e, frames)
		_, repeated := isFolder[e.path]
		known := e.mode.IsRegular() || len(e.blocks) == 0 && (e.mode.Type() == fs.ModeDir || e.mode.Type() == fs.ModeSymlink)
		if in.bad || repeated || !known || !isFolder[path.Dir(e.path)] || path.Clean(e.path) != e.path || e.path == ".." || strings.ContainsRune(e.path, 0) {
			return errMalformed
		}
		isFolder[e.path] = e.mode.IsDir()
		m.entries = append(m.entries, e)
	}
	return nil
}

func (m *manifest) decodeBlocks(in *cursor, e *entry, frames []*frame) []*frame {
	end := int64(0)
	for i := range e.blocks {
		back := in.number(0, int64(len(frames)))
		if back == 0 {
			frames, back = append(frames, m.decodeFrame(in)), 1
		}
		b := &e.blocks[i]
		b.frame = frames[int64(len(frames))-back]
		b.offset = end + in.number(0, e.size-end)
		b.within = int32(in.number(0, int64(b.size)))
		b.length = int32(in.number(1, min(int64(b.size-b.within), e.size-b.offset)))
		b.hash = xxh3.Uint128{Hi: binary.BigEndian.Uint64(in.take(8)), Lo: binary.BigEndian.Uint64(in.take(8))}
		end = b.offset + int64(b.length)
	}
	return frames
}

func (m *manifest) decodeFrame(in *cursor) *frame {
	index := in.number(0, int64(len(m.Packs))-1)
	if in.bad {
		return new(frame)
	}
	f := &frame{pack: m.Packs[index]}
	f.at = int32(in.number(0, f.pack.Size))
	f.stored = int32(in.number(1, min(blockSize, f.pack.Size-int64(f.at))))
	f.size = int32(in.number(int64(f.stored), blockSize))
	f.method = codec.Method(in.number(0, int64(codec.Last)))
	in.bad = in.bad || f.method == codec.Raw && f.size != f.stored
	return f
}

// cursor reads untrusted bytes. After a fault it is bad, and returns harmless zeros.
type cursor struct {
	data []byte
	bad  bool
}

func (c *cursor) number(least, most int64) int64 {
	n, width := binary.Varint(c.data)
	if c.bad = c.bad || width <= 0 || n < least || n > most; c.bad {
		return 0
	}
	c.data = c.data[width:]
	return n
}

func (c *cursor) take(n int64) []byte {
	if c.bad = c.bad || n > int64(len(c.data)); c.bad {
		return make([]byte, n)
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}
