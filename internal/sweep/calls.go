package sweep

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
)

// call is one rank's side of a collective on int32.
type call struct {
	*collective
	g                       *muster.Group
	members                 []muster.Member
	rank, size, root, count int
	salt                    uint32
	reduction               muster.Op
	options                 []muster.Option
	dst, src, want          []int32
}

// collective says how a call is made, and what it must give.
type collective struct {
	op algorithms.Operation
	// divides says that src has a share for each rank.
	divides bool
	want    func(*call) []int32
	make    func(context.Context, *call) error
}

// input returns a part of a rank's src. It depends on who holds the rank, so that ranks must agree on that too.
func (c *call) input(rank, offset, count int) []int32 {
	values, own := make([]int32, count), crc32.Update(c.salt, crc32.IEEETable, []byte(c.members[rank].ID))
	for i := range values {
		values[i] = int32((own + uint32(offset+i)) * 0x9e3779b1)
	}
	return values
}

// reduced folds a part of the inputs of the ranks below a limit.
func (c *call) reduced(limit, offset int) []int32 {
	totals := make([]int64, c.count)
	for rank := range limit {
		for i, value := range c.input(rank, offset, c.count) {
			if c.reduction != muster.Max {
				totals[i] += int64(value)
			} else if rank == 0 || int64(value) > totals[i] {
				totals[i] = int64(value)
			}
		}
	}
	values := make([]int32, c.count)
	for i, total := range totals {
		if c.reduction == muster.Avg {
			total /= int64(max(1, limit))
		}
		values[i] = int32(total)
	}
	return values
}

func (c *call) gathered(offset int) (all []int32) {
	for rank := range c.size {
		all = append(all, c.input(rank, offset, c.count)...)
	}
	return all
}

func (c *call) onRoot(values []int32) []int32 {
	if c.rank != c.root {
		return nil
	}
	return values
}

// collectives begins with all-reduce.
var collectives = []collective{
	{algorithms.AllReduce, false, func(c *call) []int32 { return c.reduced(c.size, 0) }, func(ctx context.Context, c *call) error {
		return muster.AllReduce(ctx, c.g, c.dst, c.src, c.reduction, c.options...)
	}},
	{algorithms.Broadcast, false, func(c *call) []int32 { return c.input(c.root, 0, c.count) }, func(ctx context.Context, c *call) error {
		copy(c.dst, c.src)
		return muster.Broadcast(ctx, c.g, c.dst, c.root, c.options...)
	}},
	{algorithms.Barrier, false, func(*call) []int32 { return nil }, func(ctx context.Context, c *call) error {
		return muster.Barrier(ctx, c.g, c.options...)
	}},
	{algorithms.Reduce, false, func(c *call) []int32 { return c.onRoot(c.reduced(c.size, 0)) }, func(ctx context.Context, c *call) error {
		return muster.Reduce(ctx, c.g, c.dst, c.src, c.reduction, c.root, c.options...)
	}},
	{algorithms.ReduceScatter, true, func(c *call) []int32 { return c.reduced(c.size, c.rank*c.count) }, func(ctx context.Context, c *call) error {
		return muster.ReduceScatter(ctx, c.g, c.dst, c.src, c.reduction, c.options...)
	}},
	{algorithms.Scan, false, func(c *call) []int32 { return c.reduced(c.rank+1, 0) }, func(ctx context.Context, c *call) error {
		return muster.Scan(ctx, c.g, c.dst, c.src, c.reduction, c.options...)
	}},
	{algorithms.ExclusiveScan, false, func(c *call) []int32 { return c.reduced(c.rank, 0) }, func(ctx context.Context, c *call) error {
		return muster.ExclusiveScan(ctx, c.g, c.dst, c.src, c.reduction, c.options...)
	}},
	{algorithms.Gather, false, func(c *call) []int32 { return c.onRoot(c.gathered(0)) }, func(ctx context.Context, c *call) error {
		return muster.Gather(ctx, c.g, c.dst, c.src, c.root, c.options...)
	}},
	{algorithms.AllGather, false, func(c *call) []int32 { return c.gathered(0) }, func(ctx context.Context, c *call) error {
		return muster.AllGather(ctx, c.g, c.dst, c.src, c.options...)
	}},
	{algorithms.Scatter, true, func(c *call) []int32 { return c.input(c.root, c.rank*c.count, c.count) }, func(ctx context.Context, c *call) error {
		return muster.Scatter(ctx, c.g, c.dst, c.src, c.root, c.options...)
	}},
	{algorithms.AllToAll, true, func(c *call) []int32 { return c.gathered(c.rank * c.count) }, func(ctx context.Context, c *call) error {
		return muster.AllToAll(ctx, c.g, c.dst, c.src, c.options...)
	}},
}

// gatherUnknown finds the lengths out and allocates its result, so it cannot be started with Async.
var gatherUnknown = collective{algorithms.AllGather, false, func(c *call) (all []int32) {
	for rank := range c.size {
		all = append(all, c.input(rank, 0, c.count*rank/c.size)...)
	}
	return all
}, func(ctx context.Context, c *call) error {
	parts, err := muster.AllGatherV(ctx, c.g, c.src[:c.count*c.rank/c.size], c.options...)
	c.dst = slices.Concat(parts...)
	return err
}}

func (c *call) neighbour(by int) int { return (c.rank + c.size + by) % c.size }

func fromPrevious(c *call) []int32 { return c.input(c.neighbour(-1), 0, c.count) }

// passOn sends to the next rank, which may not say whom it expects.
var passOn = collective{algorithms.Transfer, false, fromPrevious, func(ctx context.Context, c *call) error {
	var sending muster.Work
	from, tag := c.neighbour(-1), int(c.salt%3)
	if c.salt%2 == 0 {
		from = muster.AnySource
	}
	_ = muster.Send(ctx, c.g, c.src, c.neighbour(1), tag, muster.Async(&sending))
	return errors.Join(muster.Recv(ctx, c.g, c.dst, from, tag), sending.Wait())
}}

// passThroughStore does the same by way of the store.
var passThroughStore = collective{algorithms.Transfer, false, fromPrevious, func(ctx context.Context, c *call) error {
	store := c.g.Store().WithPrefix(fmt.Sprint(c.salt, "/"))
	value, _ := binary.Append(nil, binary.LittleEndian, c.src)
	err := store.Set(ctx, fmt.Sprint(c.rank), value)
	if err == nil {
		value, err = store.Get(ctx, fmt.Sprint(c.neighbour(-1)))
	}
	if err == nil {
		_, err = binary.Decode(value, binary.LittleEndian, c.dst)
	}
	return err
}}
