package algorithms

// shape gives the parent of position i > 0 in a tree of n positions rooted at 0.
// A parent's position is below its child's.
type shape func(i, n int) int

func star(int, int) int   { return 0 }
func chain(i, _ int) int  { return i - 1 }
func binary(i, _ int) int { return (i - 1) / 2 }

// halving is a binomial tree for any n. Its edges have the lengths n/2, n/4, ... 1,
// rounded up, so all its rotations together use only log n peers of each rank.
func halving(i, n int) int {
	for n > i {
		n = (n + 1) / 2
	}
	return i - n
}

// tree lists ranks from the root down, each with the index of its parent.
type tree []branch

type branch struct{ rank, parent int }

// planter makes the tree that one block travels along, given the rank at its root.
type planter func(b *builder, root int) tree

// flat plants a shape over all ranks, counting up from the root.
func flat(s shape) planter {
	return func(b *builder, root int) tree {
		t := append(make(tree, 0, b.size), branch{rank: root})
		return t.graft(0, b.size, s, func(i int) int { return (root + i) % b.size })
	}
}

// graft adds a shape of n positions whose root is already in the tree, at an index.
func (t tree) graft(at, n int, s shape, rankAt func(position int) int) tree {
	base := len(t) - 1
	for i := 1; i < n; i++ {
		parent := at
		if p := s(i, n); p > 0 {
			parent = base + p
		}
		t = append(t, branch{rankAt(i), parent})
	}
	return t
}

// spread carries a value from the root of a tree into the destination of every other rank.
func (b *builder) spread(t tree, v value) {
	values := append(make([]value, 0, len(t)), v)
	for _, br := range t[1:] {
		v = b.move(values[br.parent], br.rank)
		b.output(v)
		values = append(values, v)
	}
}

// collect reduces one block of every rank's source up a tree, to a final result at its root.
func (b *builder) collect(t tree, block int) value {
	operands := make([][]value, len(t))
	for i := len(t) - 1; i > 0; i-- {
		sum := b.combine(append(operands[i], b.input(t[i].rank, block))...)
		up := t[i].parent
		operands[up] = append(operands[up], b.move(sum, t[up].rank))
	}
	return b.finish(append(operands[0], b.input(t[0].rank, block))...)
}
