package algorithms

// Each scan serves both operations. In an exclusive one a rank's own input is left
// out of its result, and rank 0 gets zeros.

// scanned finishes a rank's result, given the values that cover the ranks below it.
func (b *builder) scanned(rank int, below ...value) {
	if b.op == Scan {
		below = append(below, b.input(rank, 0))
	}
	if len(below) == 0 {
		b.zero(rank, 0)
	} else {
		b.output(b.finish(below...))
	}
}

// scanDirect sends each input to every higher rank, in one round.
func scanDirect(b *builder) {
	for rank := range b.size {
		var below []value
		for lower := range rank {
			below = append(below, b.move(b.input(lower, 0), rank))
		}
		b.scanned(rank, below...)
	}
}

// scanChain passes the running total along. Chunking makes it a pipeline.
func scanChain(b *builder) {
	var below []value
	for rank := range b.size {
		var next []value
		if rank+1 < b.size {
			next = []value{b.move(b.combine(append(below, b.input(rank, 0))...), rank+1)}
		}
		b.scanned(rank, below...)
		below = next
	}
}

// scanDoubling doubles, in each round, the run of ranks that a rank's total covers.
func scanDoubling(b *builder) {
	totals, below := make([]value, b.size), make([][]value, b.size)
	for rank := range totals {
		totals[rank] = b.input(rank, 0)
	}
	for distance := 1; distance < b.size; distance *= 2 {
		for rank := b.size - 1; rank >= distance; rank-- {
			v := b.move(totals[rank-distance], rank)
			below[rank] = append(below[rank], v)
			if rank+2*distance < b.size {
				totals[rank] = b.combine(v, totals[rank])
			}
		}
	}
	for rank := range b.size {
		b.scanned(rank, below[rank]...)
	}
}
