package bench

import (
	"context"
	"errors"
	"slices"
	"unsafe"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
)

// buffers are one rank's data for one size.
type buffers struct {
	g              *muster.Group
	rank, size     int
	fresh, in, out []float32
	parts          [][]float32
	bytes          []byte
	options        []muster.Option

	// n is the elements in the whole buffer, and share is an equal part of them.
	n, share int
	// counts are unequal parts, in proportion to rank+1. This rank's starts at offset.
	counts, incoming []int
	total, offset    int
}

func (b *buffers) own() int            { return b.counts[b.rank] }
func (b *buffers) shares() int         { return b.share * b.size }
func (b *buffers) equal(int) int       { return b.share }
func (b *buffers) uneven(rank int) int { return b.counts[rank] }

// input is element i of a rank's input. Sums of such small integers are exact.
func input(rank, i int) float32 { return float32((i + rank) % 251) }

// differences counts the elements that are not the sum of the inputs of the ranks from first up to limit, taken from an offset.
func differences(got []float32, first, limit, offset int) (wrong int) {
	for i, value := range got {
		var want float32
		for rank := first; rank < limit; rank++ {
			want += input(rank, offset+i)
		}
		if value != want {
			wrong++
		}
	}
	return wrong
}

// gathered checks a result that holds a part of each rank's input, taken from an offset.
func (b *buffers) gathered(count func(rank int) int, offset int) (wrong int) {
	rest := b.out[:cap(b.out)]
	for rank := range b.size {
		wrong += differences(rest[:count(rank)], rank, rank+1, offset)
		rest = rest[count(rank):]
	}
	return wrong
}

func (b *buffers) gatheredParts() int {
	copy(b.out, slices.Concat(b.parts...))
	return b.gathered(b.uneven, 0)
}

func asBytes(values []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*elemSize)
}

// benchCase is how one call is made and checked. Rank 0 is the root.
type benchCase struct {
	name string
	op   algorithms.Operation
	// bus scales a size to the bytes on the busiest link, as nccl-tests does.
	bus  func(ranks float64) float64
	call func(context.Context, *buffers) error
	// wrong counts the wrong elements on a rank that has a result.
	wrong func(*buffers) int
}

func once(float64) float64     { return 1 }
func others(p float64) float64 { return (p - 1) / p }
func twice(p float64) float64  { return 2 * others(p) }

var cases = []benchCase{
	{"allreduce", algorithms.AllReduce, twice, func(ctx context.Context, b *buffers) error {
		return muster.AllReduce(ctx, b.g, b.out, b.in, muster.Sum, b.options...)
	}, func(b *buffers) int { return differences(b.out, 0, b.size, 0) }},

	{"reduce", algorithms.Reduce, once, func(ctx context.Context, b *buffers) error {
		return muster.Reduce(ctx, b.g, b.out, b.in, muster.Sum, 0, b.options...)
	}, func(b *buffers) int { return differences(b.out, 0, b.size, 0) }},

	{"reducescatter", algorithms.ReduceScatter, others, func(ctx context.Context, b *buffers) error {
		return muster.ReduceScatter(ctx, b.g, b.out[:b.share], b.in[:b.shares()], muster.Sum, b.options...)
	}, func(b *buffers) int { return differences(b.out[:b.share], 0, b.size, b.rank*b.share) }},

	{"reducescatterv", algorithms.ReduceScatter, others, func(ctx context.Context, b *buffers) error {
		return muster.ReduceScatterV(ctx, b.g, b.out[:b.own()], b.in[:b.total], b.counts, muster.Sum, b.options...)
	}, func(b *buffers) int { return differences(b.out[:b.own()], 0, b.size, b.offset) }},

	{"scan", algorithms.Scan, once, func(ctx context.Context, b *buffers) error {
		return muster.Scan(ctx, b.g, b.out, b.in, muster.Sum, b.options...)
	}, func(b *buffers) int { return differences(b.out, 0, b.rank+1, 0) }},

	{"exclusivescan", algorithms.ExclusiveScan, once, func(ctx context.Context, b *buffers) error {
		return muster.ExclusiveScan(ctx, b.g, b.out, b.in, muster.Sum, b.options...)
	}, func(b *buffers) int { return differences(b.out, 0, b.rank, 0) }},

	{"broadcast", algorithms.Broadcast, once, func(ctx context.Context, b *buffers) error {
		return muster.Broadcast(ctx, b.g, b.in, 0, b.options...)
	}, func(b *buffers) int { return differences(b.in, 0, 1, 0) }},

	{"gather", algorithms.Gather, others, func(ctx context.Context, b *buffers) error {
		return muster.Gather(ctx, b.g, b.out[:b.shares()], b.in[:b.share], 0, b.options...)
	}, func(b *buffers) int { return b.gathered(b.equal, 0) }},

	{"gatherv", algorithms.Gather, others, func(ctx context.Context, b *buffers) error {
		return muster.GatherVInto(ctx, b.g, b.out[:b.total], b.in[:b.own()], b.counts, 0, b.options...)
	}, func(b *buffers) int { return b.gathered(b.uneven, 0) }},

	{"allgather", algorithms.AllGather, others, func(ctx context.Context, b *buffers) error {
		return muster.AllGather(ctx, b.g, b.out[:b.shares()], b.in[:b.share], b.options...)
	}, func(b *buffers) int { return b.gathered(b.equal, 0) }},

	{"allgatherv", algorithms.AllGather, others, func(ctx context.Context, b *buffers) error {
		return muster.AllGatherVInto(ctx, b.g, b.out[:b.total], b.in[:b.own()], b.counts, b.options...)
	}, func(b *buffers) int { return b.gathered(b.uneven, 0) }},

	// These three find their lengths out, and allocate their results.
	{"allgathervalloc", algorithms.AllGather, others, func(ctx context.Context, b *buffers) (err error) {
		b.parts, err = muster.AllGatherV(ctx, b.g, b.in[:b.own()], b.options...)
		return err
	}, (*buffers).gatheredParts},

	{"gathervalloc", algorithms.Gather, others, func(ctx context.Context, b *buffers) (err error) {
		b.parts, err = muster.GatherV(ctx, b.g, b.in[:b.own()], 0, b.options...)
		return err
	}, (*buffers).gatheredParts},

	{"broadcastbytes", algorithms.Broadcast, once, func(ctx context.Context, b *buffers) error {
		b.bytes = asBytes(b.in)
		return muster.BroadcastBytes(ctx, b.g, &b.bytes, 0, b.options...)
	}, func(b *buffers) int {
		copy(asBytes(b.out), b.bytes)
		return differences(b.out, 0, 1, 0)
	}},

	{"scatter", algorithms.Scatter, others, func(ctx context.Context, b *buffers) error {
		return muster.Scatter(ctx, b.g, b.out[:b.share], b.in[:b.shares()], 0, b.options...)
	}, func(b *buffers) int { return differences(b.out[:b.share], 0, 1, b.rank*b.share) }},

	{"scatterv", algorithms.Scatter, others, func(ctx context.Context, b *buffers) error {
		return muster.ScatterV(ctx, b.g, b.out[:b.own()], b.in[:b.total], b.counts, 0, b.options...)
	}, func(b *buffers) int { return differences(b.out[:b.own()], 0, 1, b.offset) }},

	{"alltoall", algorithms.AllToAll, others, func(ctx context.Context, b *buffers) error {
		return muster.AllToAll(ctx, b.g, b.out[:b.shares()], b.in[:b.shares()], b.options...)
	}, func(b *buffers) int { return b.gathered(b.equal, b.rank*b.share) }},

	{"alltoallv", algorithms.AllToAll, others, func(ctx context.Context, b *buffers) error {
		return muster.AllToAllV(ctx, b.g, b.out[:b.own()*b.size], b.in[:b.total], b.incoming, b.counts, b.options...)
	}, func(b *buffers) int { return b.gathered(func(int) int { return b.own() }, b.offset) }},

	// Each even rank sends to the next.
	{"sendrecv", algorithms.Transfer, once, func(ctx context.Context, b *buffers) error {
		switch {
		case b.size == 1:
			return errors.New("sendrecv needs two ranks or more")
		case b.rank%2 == 1:
			return muster.Recv(ctx, b.g, b.out, b.rank-1, 0, b.options...)
		case b.rank+1 < b.size:
			return muster.Send(ctx, b.g, b.in, b.rank+1, 0, b.options...)
		}
		return nil
	}, func(b *buffers) int { return differences(b.out[:b.rank%2*b.n], b.rank-1, b.rank, 0) }},

	{"barrier", algorithms.Barrier, once, func(ctx context.Context, b *buffers) error {
		return muster.Barrier(ctx, b.g, b.options...)
	}, func(*buffers) int { return 0 }},
}
