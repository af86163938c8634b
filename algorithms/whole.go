package algorithms

import "math/bits"

// The all-reduces of this file move the whole buffer at each hop, and so suit small
// ones. A barrier is one of them on no data.

// exchange sends every rank's buffer to every other, in one round.
func exchange(b *builder) {
	for rank := range b.size {
		b.output(b.collect(flat(star)(b, rank), 0))
	}
}

// allReduceAlong reduces up one tree and broadcasts down it: the fewest messages possible.
func allReduceAlong(plant planter) program {
	return func(b *builder) {
		t := plant(b, 0)
		sum := b.collect(t, 0)
		b.output(sum)
		b.spread(t, sum)
	}
}

func doubling(b *builder) {
	inputs := make([]value, b.size)
	for rank := range inputs {
		inputs[rank] = b.input(rank, 0)
	}
	for _, sum := range b.double(inputs) {
		b.output(sum)
	}
}

// double is recursive doubling: in round k, each value meets the one 2^k places
// away. It returns the final result on the rank of each value, in order. The values beyond a
// power of two first join a neighbour, which keeps rank order, and get the result from it.
func (b *builder) double(values []value) []value {
	if len(values) == 1 {
		return []value{b.finish(values[0])}
	}
	n := 1 << (bits.Len(uint(len(values))) - 1)
	extra := len(values) - n
	sums := make([]value, n)
	for i := range sums {
		if i < extra {
			sums[i] = b.combine(values[2*i], b.move(values[2*i+1], values[2*i].rank))
		} else {
			sums[i] = values[extra+i]
		}
	}
	for distance := 1; distance < n; distance *= 2 {
		next := make([]value, n)
		for i, own := range sums {
			next[i] = b.fold(2*distance < n, []value{own, b.move(sums[i^distance], own.rank)})
		}
		sums = next
	}
	results := make([]value, 0, len(values))
	for i, sum := range sums {
		results = append(results, sum)
		if i < extra {
			results = append(results, b.move(sum, values[2*i+1].rank))
		}
	}
	return results
}
