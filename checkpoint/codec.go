package checkpoint

import "errors"

// codec says how a block is stored.
type codec uint8

const (
	raw codec = iota
	zstandard
	lastCodec = zstandard
)

// coder compresses and expands blocks for one goroutine.
type coder struct{ out []byte }

// encode returns the block's smallest form, which is good until the next call.
func (c *coder) encode(data []byte) ([]byte, codec) {
	if c.out = squeezer().EncodeAll(data, c.out[:0]); len(c.out) < len(data) {
		return c.out, zstandard
	}
	return data, raw
}

// decode fills data from its stored form.
func (c *coder) decode(data, stored []byte, how codec) error {
	if how == raw {
		copy(data, stored)
		return nil
	}
	out, err := expander().DecodeAll(stored, data[:0:len(data)])
	if err == nil && len(out) != len(data) {
		return errors.New("short block")
	}
	return err
}
