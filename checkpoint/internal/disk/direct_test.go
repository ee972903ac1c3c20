package disk

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"testing"
)

func TestDirectTransfersOfAnyLength(t *testing.T) {
	for _, size := range []int{leastDirect, leastDirect + 1, 3*leastDirect - 1} {
		file, err := Open(t.TempDir()+"/file", os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		data, back := Buffer(size), Buffer(size+Page)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		writer := Writer{cached: cachedBytes}
		if err := errors.Join(writer.WriteAt(file, data, Page), file.ReadOnce(back[:size], Page)); err != nil || !bytes.Equal(back[:size], data) || writer.direct != size {
			t.Errorf("%d bytes: %v", size, err)
		}
		if err := file.direct(file.ReadAt, back, Page); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("reading past the end of %d bytes gave %v", size, err)
		}
	}
}
