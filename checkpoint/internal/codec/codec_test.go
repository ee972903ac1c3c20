package codec

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"
)

func roundTrip(t *testing.T, c *Coder, data []byte) (int, Method) {
	t.Helper()
	stored, method := c.Encode(data)
	got := make([]byte, len(data))
	if err := new(Coder).Decode(got, stored, method); err != nil || !bytes.Equal(got, data) {
		t.Fatalf("%d bytes by method %d came back changed, %v", len(data), method, err)
	}
	return len(stored), method
}

// records have a counter, a number and some constant bytes.
func records(r *rand.Rand, stride, size int) (data []byte) {
	for i := 0; len(data) < size; i++ {
		record := binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(r.NormFloat64())))
		record = binary.LittleEndian.AppendUint32(record, uint32(i))
		for len(record) < stride {
			record = append(record, byte(len(record)))
		}
		data = append(data, record[:stride]...)
	}
	return data[:size]
}

func TestRecordsOfAnyLengthShrinkMoreThanByZstandard(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, stride := range []int{4, 8, 12, 13, 88, 255} {
		data := records(r, stride, MaxSize-3)
		if size, method := roundTrip(t, new(Coder), data); method != Planes || size >= len(Squeeze(nil, data)) {
			t.Errorf("stride %d: %d bytes by method %d", stride, size, method)
		}
	}
}

func TestOneCoderTakesAnyRunOfFrames(t *testing.T) {
	r, c := rand.New(rand.NewPCG(3, 4)), new(Coder)
	for range 300 {
		data := records(r, 1+r.IntN(300), 1+r.IntN(1+MaxSize>>r.IntN(18)-1))
		if size, _ := roundTrip(t, c, data); size > len(data) {
			t.Fatalf("%d bytes grew to %d", len(data), size)
		}
	}
}

func FuzzCoder(f *testing.F) {
	data := records(rand.New(rand.NewPCG(5, 6)), 8, 4000)
	f.Add(data, uint16(0))
	f.Add((&Coder{stride: 8}).encodePlanes(data), uint16(len(data)))
	f.Fuzz(func(t *testing.T, data []byte, size uint16) {
		_ = new(Coder).Decode(make([]byte, size), data, Planes) // it must not panic
		if len(data) > 0 && len(data) <= MaxSize {
			roundTrip(t, new(Coder), data)
		}
	})
}
