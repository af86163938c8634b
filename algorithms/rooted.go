package algorithms

// broadcastAlong sends the whole buffer down one tree. Chunking makes it a pipeline.
func broadcastAlong(plant planter) program {
	return func(b *builder) { b.spread(plant(b, b.root), b.input(b.root, 0)) }
}

// scatterAllGather has the root deal one block to each other rank, which passes it
// round the rest. So the root sends the buffer only once, in few rounds.
func scatterAllGather(b *builder) {
	others := b.size - 1
	other := func(i int) int { return (b.root + 1 + i%others) % b.size }
	b.batched(func() {
		for block := range others {
			v := b.move(b.input(b.root, block), other(block))
			b.output(v)
			b.spread(tree{{rank: v.rank}}.graft(0, others, halving, func(i int) int { return other(block + i) }), v)
		}
	})
}

// reduceAlong reduces the whole buffer up one tree.
func reduceAlong(plant planter) program {
	return func(b *builder) { b.output(b.collect(plant(b, b.root), 0)) }
}

// reduceScatterGather has each rank reduce one block, and send it to the root.
func reduceScatterGather(plant planter) program {
	return func(b *builder) {
		for block := range b.size {
			b.output(b.move(b.collect(plant(b, block), block), b.root))
		}
	}
}

func gather(b *builder) {
	for rank := range b.size {
		b.output(b.move(b.input(rank, rank), b.root))
	}
}

func scatter(b *builder) {
	for i := range b.size {
		rank := (b.root + 1 + i) % b.size
		b.output(b.move(b.input(b.root, rank), rank))
	}
}
