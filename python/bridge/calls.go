//go:build cgo

package main

import (
	"context"
	"unsafe"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/kernels"
)

// receive is the operation of a transfer's other end.
const receive = algorithms.Transfer + 1

// call is any call, with its type as a value.
type call struct {
	op        algorithms.Operation
	typ       kernels.Type
	reduction muster.Op
	dst, src  buffer
	// peer is also the root.
	peer, tag          int
	counts, recvCounts []int
}

type buffer struct {
	first    unsafe.Pointer
	elements int
}

var reductions = map[kernels.Op]muster.Op{
	kernels.Sum: muster.Sum, kernels.Prod: muster.Prod, kernels.Min: muster.Min, kernels.Max: muster.Max,
	kernels.Avg: muster.Avg, kernels.And: muster.And, kernels.Or: muster.Or, kernels.Xor: muster.Xor,
}

var byType = [...]func(context.Context, *muster.Group, *call, []muster.Option) error{
	kernels.Bool: typed[bool],
	kernels.Int8: typed[int8], kernels.Int16: typed[int16], kernels.Int32: typed[int32], kernels.Int64: typed[int64],
	kernels.Uint8: typed[uint8], kernels.Uint16: typed[uint16], kernels.Uint32: typed[uint32], kernels.Uint64: typed[uint64],
	kernels.Float16: typed[muster.Float16], kernels.BFloat16: typed[muster.BFloat16],
	kernels.Float32: typed[float32], kernels.Float64: typed[float64],
	kernels.Complex64: typed[complex64], kernels.Complex128: typed[complex128],
}

func (o *operation) start(ctx context.Context, g *muster.Group, c *call) {
	if g == nil {
		o.err = muster.ErrClosed
		return
	}
	options := []muster.Option{muster.Async(&o.work)}
	if c.op == receive && c.peer == muster.AnySource {
		o.stats = new(muster.Stats)
		options = append(options, muster.Report(o.stats))
	}
	o.err = byType[c.typ](ctx, g, c, options)
}

func typed[T muster.Element](ctx context.Context, g *muster.Group, c *call, options []muster.Option) error {
	dst, src := unsafe.Slice((*T)(c.dst.first), c.dst.elements), unsafe.Slice((*T)(c.src.first), c.src.elements)
	switch uneven := c.counts != nil; {
	case c.op == algorithms.Broadcast && c.peer == g.Rank():
		return muster.Broadcast(ctx, g, src, c.peer, options...)
	case c.op == algorithms.Broadcast:
		return muster.Broadcast(ctx, g, dst, c.peer, options...)
	case c.op == algorithms.AllReduce:
		return muster.AllReduce(ctx, g, dst, src, c.reduction, options...)
	case c.op == algorithms.Reduce:
		return muster.Reduce(ctx, g, dst, src, c.reduction, c.peer, options...)
	case c.op == algorithms.Gather:
		return muster.Gather(ctx, g, dst, src, c.peer, options...)
	case c.op == algorithms.Scatter:
		return muster.Scatter(ctx, g, dst, src, c.peer, options...)
	case c.op == algorithms.AllGather && uneven:
		return muster.AllGatherVInto(ctx, g, dst, src, c.counts, options...)
	case c.op == algorithms.AllGather:
		return muster.AllGather(ctx, g, dst, src, options...)
	case c.op == algorithms.ReduceScatter && uneven:
		return muster.ReduceScatterV(ctx, g, dst, src, c.counts, c.reduction, options...)
	case c.op == algorithms.ReduceScatter:
		return muster.ReduceScatter(ctx, g, dst, src, c.reduction, options...)
	case c.op == algorithms.AllToAll:
		return muster.AllToAllV(ctx, g, dst, src, c.recvCounts, c.counts, options...)
	case c.op == algorithms.Transfer:
		return muster.Send(ctx, g, src, c.peer, c.tag, options...)
	case c.op == receive:
		return muster.Recv(ctx, g, dst, c.peer, c.tag, options...)
	}
	return muster.Barrier(ctx, g, options...)
}
