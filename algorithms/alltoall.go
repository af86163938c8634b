package algorithms

// A rank's block j is for rank j, which knows it as the block of its sender.

// pairwise sends each block straight to its rank. Rank r starts with r+1, so that no rank is everyone's first.
func pairwise(b *builder) {
	for distance := 1; distance <= b.size; distance++ {
		for from := range b.size {
			to := (from + distance) % b.size
			b.output(b.moveAs(b.input(from, to), to, from))
		}
	}
}

// bruck moves a block by each power of two in its distance. That takes log p rounds
// and log p links a rank, at the price of sending each block about log p / 2 times.
func bruck(b *builder) {
	b.batched(func() {
		for from := range b.size {
			for distance := range b.size {
				v := b.input(from, (from+distance)%b.size)
				for hop := 1; hop <= distance; hop *= 2 {
					if distance&hop != 0 {
						v = b.moveAs(v, (v.rank+hop)%b.size, from)
					}
				}
				b.output(v)
			}
		}
	})
}
