package codec

import "encoding/binary"

// split lays out the first len(planes) bytes of data, a multiple of 8 records, as planes.
func split(planes, data []byte, stride int) {
	records := len(planes) / stride
	for column := 0; column < stride; column += 8 {
		at := min(column, stride-8) // the last group may overlap the one before
		transpose(planes[at*records:], records, 8, data[at:], stride, 8*stride, records/8)
	}
}

// join undoes split.
func join(data, planes []byte, stride int) {
	records := len(planes) / stride
	for column := 0; column < stride; column += 8 {
		at := min(column, stride-8)
		transpose(data[at:], stride, 8*stride, planes[at*records:], records, 8, records/8)
	}
}

// transpose mirrors n squares of 8 by 8 bytes. In each slice, a square's rows are
// one row apart and the squares one step apart.
func transpose(to []byte, toRow, toStep int, from []byte, fromRow, fromStep, n int) {
	const bytes, pairs, halves = 0x00ff00ff00ff00ff, 0x0000ffff0000ffff, 0x00000000ffffffff
	for i := range n {
		in, out := from[i*fromStep:], to[i*toStep:]
		a, b := swap(load(in, 0), load(in, fromRow), 8, bytes)
		c, d := swap(load(in, 2*fromRow), load(in, 3*fromRow), 8, bytes)
		e, f := swap(load(in, 4*fromRow), load(in, 5*fromRow), 8, bytes)
		g, h := swap(load(in, 6*fromRow), load(in, 7*fromRow), 8, bytes)
		a, c = swap(a, c, 16, pairs)
		b, d = swap(b, d, 16, pairs)
		e, g = swap(e, g, 16, pairs)
		f, h = swap(f, h, 16, pairs)
		a, e = swap(a, e, 32, halves)
		b, f = swap(b, f, 32, halves)
		c, g = swap(c, g, 32, halves)
		d, h = swap(d, h, 32, halves)
		put(out, 0, a)
		put(out, toRow, b)
		put(out, 2*toRow, c)
		put(out, 3*toRow, d)
		put(out, 4*toRow, e)
		put(out, 5*toRow, f)
		put(out, 6*toRow, g)
		put(out, 7*toRow, h)
	}
}

func load(p []byte, at int) uint64 { return binary.LittleEndian.Uint64(p[at : at+8 : at+8]) }

func put(p []byte, at int, word uint64) { binary.LittleEndian.PutUint64(p[at:at+8:at+8], word) }

// swap exchanges the high fields of a with the low fields of b.
func swap(a, b uint64, width uint, low uint64) (uint64, uint64) {
	t := (a>>width ^ b) & low
	return a ^ t<<width, b ^ t
}
