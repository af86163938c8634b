package control

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
)

// maxPackedSize is the most that a scatter packs into its root key. That saves every rank a round
// trip, at the price of reading the others' values. Past it, the root key is empty and each rank has a part.
const maxPackedSize = 8 << 10

// ScatterSend gives values[i] to rank i, returns this rank's own, and waits for nobody.
func (c *Collectives) ScatterSend(ctx context.Context, key string, values [][]byte) ([]byte, error) {
	return run(ctx, c, scatter, key, func(c *call) ([]byte, error) {
		if len(values) != c.size {
			return nil, fmt.Errorf("%w: got %d values for %d ranks", ErrInvalid, len(values), c.size)
		}
		packed := pack(values)
		err := c.claim(c.stem.root(), packed)
		if err == nil && packed == nil {
			err = c.setParts(values)
		}
		return bytes.Clone(values[c.rank]), err
	})
}

// ScatterRecv returns this rank's value from the rank that calls ScatterSend.
func (c *Collectives) ScatterRecv(ctx context.Context, key string) ([]byte, error) {
	return run(ctx, c, scatter, key, func(c *call) ([]byte, error) {
		root, err := c.receive(c.stem.root(), unknownRank)
		if err != nil {
			return nil, err
		}
		if len(root.payload) > 0 {
			return unpack(root.payload, c.rank)
		}
		part, err := c.receive(c.stem.part(c.rank), root.author)
		return part.payload, err
	})
}

func (c *call) setParts(values [][]byte) error {
	var keys []string
	var parts [][]byte
	for rank, value := range values {
		if rank != c.rank {
			keys, parts = append(keys, c.stem.part(rank)), append(parts, c.encode(value))
		}
	}
	return c.store.MultiSet(c.ctx, keys, parts)
}

// pack puts each value after its length, or returns nil if they are too large.
func pack(values [][]byte) (packed []byte) {
	for _, value := range values {
		if len(packed)+2+len(value) > maxPackedSize {
			return nil
		}
		packed = append(binary.LittleEndian.AppendUint16(packed, uint16(len(value))), value...)
	}
	return packed
}

func unpack(packed []byte, index int) ([]byte, error) {
	for ; len(packed) >= 2; index-- {
		end := 2 + int(binary.LittleEndian.Uint16(packed))
		if end > len(packed) {
			break
		}
		if index == 0 {
			return bytes.Clone(packed[2:end]), nil
		}
		packed = packed[end:]
	}
	return nil, errForeignValue
}
