package actors

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/muster/muster/algorithms"
)

// A call whose receivers do not know what to expect has two stages under one sequence
// number: the same operation on one length per share, and then on the data.

// lengthsStage marks, in a frame's Transfer, the first of the two.
const lengthsStage = 1 << 31

const lengthSize = 8

// prepareLengths readies the job of the first stage.
func (g *Group) prepareLengths(c *call) error {
	a, j := &c.request.Arguments, &c.job
	one := algorithms.Shares{Each: 1}
	src, dst := a.Op.Lengths(g.rank, g.Size(), one, one)
	c.lengths = slices.Grow(c.lengths[:0], (src+dst)*lengthSize)[:(src+dst)*lengthSize]
	clear(c.lengths)
	binary.LittleEndian.PutUint64(c.lengths, uint64(len(a.Src)/j.elemSize))
	j.src, j.dst, j.inPlace = c.lengths[:src*lengthSize], c.lengths[src*lengthSize:], false
	j.elemSize, j.partialSize = lengthSize, lengthSize

	p, err := g.plan(algorithms.Call{Op: a.Op, Bytes: len(j.dst), Widening: 1}, a.Algorithm)
	if err != nil {
		return err
	}
	c.plan = p
	g.stage(c, p, lengthsStage, one, one)
	return nil
}

// prepareData takes the lengths that have come, and readies the job of the second stage.
func (g *Group) prepareData(c *call) error {
	a, j := &c.request.Arguments, &c.job
	j.elemSize, j.partialSize = a.Type.Size(), a.Type.Size()
	counts := make([]int, len(j.dst)/lengthSize)
	if a.Op.Writes(g.rank, a.Root) {
		limit := cmp.Or(a.MaxBytes, DefaultMaxBytes)
		for i := range counts {
			count := binary.LittleEndian.Uint64(j.dst[i*lengthSize:])
			if count > uint64(max(0, limit/j.elemSize)) {
				return fmt.Errorf("rank %d sends %d elements, over the limit of %d bytes; raise it with muster.MaxBytes", g.sender(c, i), count, limit)
			}
			counts[i] = int(count)
		}
		a.Dst = a.Allocate(counts)
	} else {
		counts[min(g.rank, len(counts)-1)] = len(a.Src) / j.elemSize
	}
	shares := algorithms.Shares{Counts: counts}
	if !a.Op.Shared() {
		shares = algorithms.Shares{Each: counts[0]}
	}
	return g.prepare(c, shares, shares)
}

// sender returns the rank whose length is the i-th to come.
func (g *Group) sender(c *call, i int) int {
	if c.op.Shared() {
		return i
	}
	return c.root
}
