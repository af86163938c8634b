package bench

import (
	"context"

	"github.com/muster/muster"
)

// buffers are one rank's data for one size. n is the elements in the whole buffer.
type buffers struct {
	g              *muster.Group
	rank, size, n  int
	fresh, in, out []float32
	counts         []int
	options        []muster.Option
}

// input is element i of a rank's input. Sums of such small integers are exact.
func input(rank, i int) float32 { return float32((i + rank) % 251) }

// sum adds element i of the inputs of the ranks below limit.
func sum(limit, i int) (total float32) {
	for rank := range limit {
		total += input(rank, i)
	}
	return total
}

// benchCase is how one operation is called and checked.
type benchCase struct {
	name string
	call func(context.Context, *buffers) error
	// wrong counts the wrong elements of a rank's result.
	wrong func(*buffers) int
	// bus scales a size to the bytes on the busiest link, as nccl-tests does.
	bus func(ranks float64) float64
}

func differences(got []float32, want func(i int) float32) (wrong int) {
	for i, value := range got {
		if value != want(i) {
			wrong++
		}
	}
	return wrong
}

func once(float64) float64     { return 1 }
func others(p float64) float64 { return (p - 1) / p }

var cases = []benchCase{
	{
		name: "allreduce",
		call: func(ctx context.Context, b *buffers) error {
			return muster.AllReduce(ctx, b.g, b.out, b.in, muster.Sum, b.options...)
		},
		wrong: func(b *buffers) int { return differences(b.out, func(i int) float32 { return sum(b.size, i) }) },
		bus:   func(p float64) float64 { return 2 * others(p) },
	},
	{
		name:  "broadcast",
		call:  func(ctx context.Context, b *buffers) error { return muster.Broadcast(ctx, b.g, b.in, 0, b.options...) },
		wrong: func(b *buffers) int { return differences(b.in, func(i int) float32 { return input(0, i) }) },
		bus:   once,
	},
	{
		name: "gatherv",
		call: func(ctx context.Context, b *buffers) error {
			return muster.GatherVInto(ctx, b.g, b.out[:total(b.counts)], b.in[:b.counts[b.rank]], b.counts, 0, b.options...)
		},
		wrong: func(b *buffers) int { return onRoot(b, gathered(b, func(rank int) int { return b.counts[rank] }, 0)) },
		bus:   others,
	},
	{
		name:  "barrier",
		call:  func(ctx context.Context, b *buffers) error { return muster.Barrier(ctx, b.g, b.options...) },
		wrong: func(*buffers) int { return 0 },
		bus:   once,
	},
}

func total(counts []int) (n int) {
	for _, count := range counts {
		n += count
	}
	return n
}

func onRoot(b *buffers, wrong int) int {
	if b.rank != 0 {
		return 0
	}
	return wrong
}

// gathered checks a result that holds a share of each rank's input, taken from an offset.
func gathered(b *buffers, count func(rank int) int, offset int) (wrong int) {
	rest := b.out
	for rank := range b.size {
		wrong += differences(rest[:count(rank)], func(i int) float32 { return input(rank, offset+i) })
		rest = rest[count(rank):]
	}
	return wrong
}
