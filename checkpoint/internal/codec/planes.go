package codec

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/huff0"
)

// A plane is the same byte of every record. These tags say how one is stored;
// any higher tag is the length of its Huffman code.
const (
	planeRaw = iota
	planeRepetitive
)

const (
	minStride = 8 // shorter records are taken several at a time
	maxStride = 255
	sample    = 4096
)

// equalBytes counts the places at which a and b agree, eight at a time.
func equalBytes(a, b []byte) (n int) {
	const low7 = 0x7f7f7f7f7f7f7f7f
	for ; len(a) >= 8 && len(b) >= 8; a, b = a[8:], b[8:] {
		x := binary.LittleEndian.Uint64(a) ^ binary.LittleEndian.Uint64(b)
		n += bits.OnesCount64(^((x&low7 + low7) | x | low7))
	}
	return n
}

// findStride returns the shortest distance at which bytes repeat nearly as often as at any.
func findStride(data []byte) int {
	window := data[len(data)/2:]
	var scores [maxStride + 1]int
	for stride := minStride; stride <= maxStride && stride < len(window); stride++ {
		scores[stride] = equalBytes(window[:min(sample, len(window))], window[stride:])
	}
	enough := slices.Max(scores[:]) * 3 / 4
	return minStride + slices.IndexFunc(scores[minStride:], func(score int) bool { return score >= enough })
}

// noisy says whether a plane's first bytes take so many values that no code would shorten it.
func noisy(plane []byte) bool {
	var seen [256]uint8
	for _, b := range plane[:min(len(plane), 512)] {
		seen[b] = 1
	}
	return equalBytes(seen[:], make([]byte, 256)) < 64 // 512 random bytes miss about 35 values
}

// encodePlanes writes: the stride; the bytes after the last group of 8 records; a tag and the
// bytes of each plane; and the repetitive planes, together, as Zstandard.
func (c *Coder) encodePlanes(data []byte) []byte {
	records := len(data) / c.stride &^ 7
	if records == 0 {
		return data
	}
	if c.huffman == nil {
		c.huffman = &huff0.Scratch{Reuse: huff0.ReusePolicyNone}
	}
	c.planes = slices.Grow(c.planes[:0], MaxSize)[:records*c.stride]
	split(c.planes, data, c.stride)
	out := append(append(c.coded[:0], byte(c.stride)), data[len(c.planes):]...)
	c.repetitive = c.repetitive[:0]
	for plane := range slices.Chunk(c.planes, records) {
		if start := plane[:min(len(plane), 512)]; equalBytes(start, start[1:]) > len(start)*2/5 {
			out, c.repetitive = append(out, planeRepetitive), append(c.repetitive, plane...)
			continue
		}
		if !noisy(plane) {
			if code, _, err := huff0.Compress4X(plane, c.huffman); err == nil {
				out = append(binary.AppendUvarint(out, uint64(len(code))), code...)
				continue
			}
		}
		out = append(append(out, planeRaw), plane...)
	}
	if len(c.repetitive) > 0 {
		out = Squeeze(out, c.repetitive)
	}
	c.coded = out
	return out
}

func (c *Coder) decodePlanes(data, stored []byte) (err error) {
	if len(stored) == 0 || stored[0] < minStride {
		return ErrMalformed
	}
	stride := int(stored[0])
	records := len(data) / stride &^ 7
	if records == 0 || len(stored) <= len(data)-records*stride {
		return ErrMalformed
	}
	c.planes = slices.Grow(c.planes[:0], len(data))[:records*stride]
	stored = stored[1+copy(data[len(c.planes):], stored[1:]):]
	var repetitive [][]byte
	for plane := range slices.Chunk(c.planes, records) {
		tag, width := binary.Uvarint(stored)
		if width <= 0 {
			return ErrMalformed
		}
		switch stored = stored[width:]; {
		case tag == planeRepetitive:
			repetitive = append(repetitive, plane)
		case tag == planeRaw && len(stored) >= records:
			stored = stored[copy(plane, stored):]
		case tag == planeRaw || tag > uint64(len(stored)) || !c.decodeHuffman(plane, stored[:tag]):
			return ErrMalformed
		default:
			stored = stored[tag:]
		}
	}
	if len(repetitive) > 0 {
		c.repetitive = slices.Grow(c.repetitive[:0], len(data))[:len(repetitive)*records]
		if err := Expand(c.repetitive, stored); err != nil {
			return err
		}
		for i, plane := range repetitive {
			copy(plane, c.repetitive[i*records:])
		}
	}
	join(data, c.planes, stride)
	return nil
}

func (c *Coder) decodeHuffman(plane, stored []byte) bool {
	table, code, err := huff0.ReadTable(stored, c.huffman)
	if err != nil {
		return false
	}
	c.huffman = table
	out, err := table.Decoder().Decompress4X(plane[:0:len(plane)], code)
	return err == nil && len(out) == len(plane)
}
