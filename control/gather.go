package control

import (
	"bytes"
	"context"
	"encoding/binary"
)

// Barrier returns once every rank has called Barrier or Arrive with key.
func (c *Collectives) Barrier(ctx context.Context, key string) error {
	_, err := run(ctx, c, barrier, key, func(c *call) ([][]byte, error) { return c.exchange(nil) })
	return err
}

// Arrive counts this rank in at a barrier, and waits for nobody.
func (c *Collectives) Arrive(ctx context.Context, key string) error {
	return c.contribute(ctx, barrier, key, nil)
}

// GatherSend gives value to the rank that calls GatherRecv, and waits for nobody.
func (c *Collectives) GatherSend(ctx context.Context, key string, value []byte) error {
	return c.contribute(ctx, gather, key, value)
}

// GatherRecv returns every rank's value in rank order, this rank's included.
func (c *Collectives) GatherRecv(ctx context.Context, key string, value []byte) ([][]byte, error) {
	return run(ctx, c, gather, key, func(c *call) ([][]byte, error) {
		return c.collect(c.stem.root(), nil, value)
	})
}

// AllGather returns every rank's value in rank order.
func (c *Collectives) AllGather(ctx context.Context, key string, value []byte) ([][]byte, error) {
	return run(ctx, c, allGather, key, func(c *call) ([][]byte, error) { return c.exchange(value) })
}

// AllSum returns the sum of every rank's value. It wraps on overflow.
func (c *Collectives) AllSum(ctx context.Context, key string, value int64) (int64, error) {
	return run(ctx, c, allSum, key, func(c *call) (sum int64, err error) {
		terms, err := c.exchange(binary.LittleEndian.AppendUint64(nil, uint64(value)))
		for _, term := range terms {
			if len(term) != 8 {
				return 0, errForeignValue
			}
			sum += int64(binary.LittleEndian.Uint64(term))
		}
		return sum, err
	})
}

func (c *Collectives) contribute(ctx context.Context, k kind, key string, value []byte) error {
	_, err := run(ctx, c, k, key, func(c *call) (any, error) { return nil, c.claim(c.stem.part(c.rank), value) })
	return err
}

func (c *call) exchange(value []byte) ([][]byte, error) {
	return c.collect(c.stem.part(c.rank), value, value)
}

// collect claims key with payload, and returns the other ranks' parts with own in its place among them.
func (c *call) collect(key string, payload, own []byte) ([][]byte, error) {
	keys, others := make([]string, 0, c.size-1), make([]int, 0, c.size-1)
	for rank := range c.size {
		if rank != c.rank {
			keys, others = append(keys, c.stem.part(rank)), append(others, rank)
		}
	}
	c.expect(keys, others)
	if err := c.claim(key, payload); err != nil {
		return nil, err
	}
	entries, err := c.await()
	if err != nil {
		return nil, err
	}
	values := make([][]byte, c.size)
	values[c.rank] = bytes.Clone(own)
	for i, rank := range others {
		values[rank] = entries[i].payload
	}
	return values, nil
}
