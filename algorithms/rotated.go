package algorithms

// In the algorithms of this file each rank owns one block, which travels along a
// tree rooted at its owner. The tree's shape is the whole difference between them:
// a star is the direct exchange, a chain is the ring, and the halving tree is the
// circulant algorithm, with a ring's bytes in log p rounds for any p.

// rotation is a tree per block, and whether a rank's sends to one peer go together.
type rotation struct {
	plant   planter
	batched bool
}

var (
	direct    = rotation{plant: flat(star)}
	ring      = rotation{plant: flat(chain)}
	circulant = rotation{plant: flat(halving), batched: true}
)

func (r rotation) eachBlock(b *builder, do func(t tree, owner int)) {
	phase := func() {
		for owner := range b.size {
			do(r.plant(b, owner), owner)
		}
	}
	if r.batched {
		b.batched(phase)
	} else {
		phase()
	}
}

func (r rotation) reduceScatter(b *builder) {
	r.eachBlock(b, func(t tree, owner int) { b.output(b.collect(t, owner)) })
}

func (r rotation) allGather(b *builder) {
	r.eachBlock(b, func(t tree, owner int) {
		b.spread(t, b.input(owner, owner))
		b.output(b.input(owner, owner))
	})
}

func (r rotation) allReduce(b *builder) {
	sums := make([]value, b.size)
	r.eachBlock(b, func(t tree, owner int) {
		sums[owner] = b.collect(t, owner)
		b.output(sums[owner])
	})
	r.eachBlock(b, func(t tree, owner int) { b.spread(t, sums[owner]) })
}
