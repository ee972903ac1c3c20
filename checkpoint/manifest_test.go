package checkpoint

import (
	"encoding/binary"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/reprise/reprise/checkpoint/internal/codec"
)

// sampleFiles are what testdata/version1 holds: a frame of each method.
func sampleFiles() []string {
	var floats []byte
	for i := range blockSize / 8 {
		floats = binary.LittleEndian.AppendUint64(floats, math.Float64bits(float64(i)/3))
	}
	return []string{"a/floats", string(floats), "b", strings.Repeat("text", blockSize/4), "c", noise(1, 50), "d", noise(2, 50)}
}

func TestVersionOneStaysReadable(t *testing.T) {
	s, out := newSeries(t), t.TempDir()
	check(t, os.CopyFS(s.Store.String(), os.DirFS("testdata/version1")))
	_, err := s.Restore(t.Context(), out, ID{})
	check(t, err)
	for files := sampleFiles(); len(files) > 0; files = files[2:] {
		holdsText(t, out, files[0], files[1])
	}
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	s, newer := newSeries(t), []byte(magic+"\x02later")
	check(t, s.Store.Create(t.Context(), s.prefix()+leaf(ID{1, 1}, kindManifest), binary.LittleEndian.AppendUint64(newer, xxh3.Hash(newer))))
	_, err := s.Restore(t.Context(), t.TempDir(), ID{})
	expect(t, err, ErrNewer)
	_, err = claim(t, s, Owner{}).Tidy(t.Context())
	expect(t, err, ErrNewer)
}

func TestEntriesThatEscapeAreRefused(t *testing.T) {
	for _, entries := range [][]*entry{
		{{path: "../up"}}, {{path: "/root"}}, {{path: "..", mode: fs.ModeDir}}, {{path: "a/../b"}}, {{path: "."}},
		{{path: "link", mode: fs.ModeSymlink, target: "/"}, {path: "link/through"}},
		{{path: "twice", mode: fs.ModeSymlink, target: "/"}, {path: "twice"}},
	} {
		s := newSeries(t)
		record, err := (&manifest{entries: entries}).encode()
		check(t, err)
		check(t, s.Store.Create(t.Context(), s.prefix()+leaf(ID{1, 1}, kindManifest), record))
		_, err = s.Restore(t.Context(), t.TempDir(), ID{})
		expect(t, err, ErrDamaged)
	}
}

func FuzzManifest(f *testing.F) {
	record, err := os.ReadFile("testdata/version1/job/000001-000001.manifest")
	check(f, err)
	record, _ = unseal(record)
	var sample manifest
	check(f, sample.decodeHeader(record))
	size, width := binary.Varint(sample.encoded)
	body := make([]byte, size)
	check(f, codec.Expand(body, sample.encoded[width:]))
	f.Add(body)
	f.Fuzz(func(t *testing.T, body []byte) {
		m := manifest{Packs: sample.Packs, encoded: codec.Squeeze(binary.AppendVarint(nil, int64(len(body))), body)}
		_ = m.decodeEntries() // what it has accepted before a fault is checked too
		for _, e := range m.entries {
			sound := filepath.IsLocal(e.path)
			for _, b := range e.blocks {
				sound = sound && b.offset+int64(b.length) <= e.size && b.within+b.length <= b.size && int64(b.at+b.stored) <= b.pack.Size
			}
			if !sound {
				t.Fatal("accepted", *e)
			}
		}
	})
}
