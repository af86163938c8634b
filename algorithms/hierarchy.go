package algorithms

import "slices"

// A hierarchical algorithm is a flat one with a two-level tree. For each block every
// group has a leader; the leaders form one shape, and each group another beneath its
// leader. Leaders differ from block to block, so no rank carries its whole group's
// traffic, and a block enters each group once. The levels overlap chunk by chunk, like
// any other steps, and blocks keep their places, so results are in global rank order.

func twoLevel(across, within shape) planter {
	return func(b *builder, root int) tree {
		groups := b.groups
		home := slices.IndexFunc(groups, func(g []int) bool { return slices.Contains(g, root) })
		seat := slices.Index(groups[home], root)
		member := func(group, i int) int {
			g := groups[(home+group)%len(groups)]
			return g[(seat+i)%len(g)]
		}
		t := append(make(tree, 0, b.size), branch{rank: root})
		t = t.graft(0, len(groups), across, func(group int) int { return member(group, 0) })
		for group := range groups {
			t = t.graft(group, len(groups[(home+group)%len(groups)]), within, func(i int) int { return member(group, i) })
		}
		return t
	}
}

// hierarchical has leaders run a ring.
var hierarchical = rotation{plant: twoLevel(chain, star)}

// hierarchicalDoubling is for small buffers: only one rank of each group meets the others.
func hierarchicalDoubling(b *builder) {
	sums := make([]value, len(b.groups))
	for i, group := range b.groups {
		var operands []value
		for _, rank := range group {
			operands = append(operands, b.move(b.input(rank, 0), group[0]))
		}
		sums[i] = b.combine(operands...)
	}
	for i, sum := range b.double(sums) {
		b.output(sum)
		for _, rank := range b.groups[i][1:] {
			b.output(b.move(sum, rank))
		}
	}
}
