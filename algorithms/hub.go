package algorithms

// The algorithms of this file pass every block through rank 0, in one message from
// each rank and one back. Where ranks outnumber cores, or a message costs a system
// call, that is the least work for small blocks.

func allGatherThroughHub(b *builder) {
	b.batched(func() {
		for owner := range b.size {
			v := b.move(b.input(owner, owner), 0)
			for rank := range b.size {
				if rank == owner {
					b.output(b.input(owner, owner))
				} else {
					b.output(b.move(v, rank))
				}
			}
		}
	})
}

func reduceScatterThroughHub(b *builder) {
	b.batched(func() {
		for owner := range b.size {
			b.output(b.move(b.collect(flat(star)(b, 0), owner), owner))
		}
	})
}

func allToAllThroughHub(b *builder) {
	b.batched(func() {
		for from := range b.size {
			for to := range b.size {
				v := b.input(from, to)
				if to != from {
					v = b.moveAs(b.moveAs(v, 0, from), to, from)
				}
				b.output(v)
			}
		}
	})
}
