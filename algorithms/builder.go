package algorithms

import (
	"cmp"
	"maps"
	"slices"
)

// value is a block's worth of data on one rank.
type value struct {
	rank, block int
	ref         Ref // meaningful only if the rank's schedule is kept
	partial     bool
	folded      bool // ref is a Fold
	first       int  // the lowest rank that contributed
	ranks       int  // how many did
	path        path
}

// builder is what an algorithm writes to. It keeps the schedules of some ranks,
// and may meter the cost of all.
type builder struct {
	op                 Operation
	groups             Hierarchy
	size, root, blocks int

	kept  []*Schedule // by rank; nil for those not kept
	meter *meter      // nil if the cost is not wanted

	// In a batched phase, all that one rank sends to another goes together.
	batches map[[2]int][]int32
}

// input is a block of a rank's source.
func (b *builder) input(rank, block int) value {
	return value{rank: rank, block: block, ref: ^Ref(block), first: rank, ranks: 1}
}

// move sends v to a rank.
func (b *builder) move(v value, to int) value { return b.moveAs(v, to, v.block) }

// moveAs sends v to a rank that knows it as another block.
func (b *builder) moveAs(v value, to, block int) value {
	if v.rank == to {
		return v
	}
	pair := [2]int{v.rank, to}
	batch, joins := b.batches[pair]
	if s := b.kept[v.rank]; s != nil {
		send := s.addTransfer(to, Step{Kind: Send, Partial: v.partial, Block: int32(v.block), Operands: []Ref{v.ref}})
		batch = append(batch, int32(send))
	}
	if b.batches != nil && (!joins || batch != nil) {
		b.batches[pair] = batch
	}
	if s := b.kept[to]; s != nil {
		v.ref = s.addTransfer(v.rank, Step{Kind: Receive, Partial: v.partial, Block: int32(block)})
	}
	if b.meter != nil {
		v.path = b.meter.move(v, to, joins)
	}
	v.rank, v.block, v.folded = to, block, false
	return v
}

// combine reduces values on one rank to a partial result.
func (b *builder) combine(values ...value) value {
	if len(values) == 1 {
		return values[0]
	}
	return b.fold(true, values)
}

// finish reduces values on one rank to a final result.
func (b *builder) finish(values ...value) value { return b.fold(false, values) }

// fold takes its operands in rank order, so ranks that fold the same values get the same bits.
func (b *builder) fold(partial bool, values []value) value {
	slices.SortFunc(values, func(x, y value) int { return cmp.Compare(x.first, y.first) })
	result := values[0]
	result.partial, result.folded, result.ranks = partial, true, 0
	for _, v := range values {
		result.ranks += v.ranks
	}
	if s := b.kept[result.rank]; s != nil {
		operands := make([]Ref, len(values))
		for i, v := range values {
			operands[i] = v.ref
		}
		result.ref = s.add(Step{
			Kind: Fold, Partial: partial, Block: int32(result.block), Ranks: int32(result.ranks), Operands: operands,
		})
	}
	if b.meter != nil {
		result.path = b.meter.fold(values)
	}
	return result
}

// output puts v in its rank's destination.
func (b *builder) output(v value) {
	if b.meter != nil {
		b.meter.output(v)
	}
	s := b.kept[v.rank]
	switch {
	case s == nil:
	case v.folded:
		s.Steps[v.ref].Writes = true
	default:
		id := s.add(Step{Kind: Copy, Writes: true, Block: int32(v.block), Operands: []Ref{v.ref}})
		if v.ref >= 0 {
			s.Steps[v.ref].Landing = int32(id)
		}
	}
}

// zero clears a block of a rank's destination.
func (b *builder) zero(rank, block int) {
	if s := b.kept[rank]; s != nil {
		s.add(Step{Kind: Copy, Writes: true, Block: int32(block)})
	}
}

// batched runs a phase in which each rank sends to each peer in one round only.
// The blocks of a round then share one system call.
func (b *builder) batched(phase func()) {
	b.batches = make(map[[2]int][]int32)
	phase()
	for _, pair := range slices.SortedFunc(maps.Keys(b.batches), func(x, y [2]int) int { return slices.Compare(x[:], y[:]) }) {
		if sends := b.batches[pair]; len(sends) > 1 {
			b.kept[pair[0]].gate(sends)
		}
	}
	b.batches = nil
}
