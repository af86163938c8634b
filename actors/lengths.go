package actors

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/messages"
)

// A call whose lengths are not common knowledge has two stages under one sequence
// number: the same operation on one length per share, and then on the data.

// lengthsStage marks, in a frame's Transfer, the first of the two.
const lengthsStage = 1 << 31

const lengthSize = 8

// private reports whether some ranks never learn all of a call's lengths.
func (c *call) private() bool {
	return c.count == unknown && (c.op == algorithms.Gather || c.op == algorithms.AllToAll)
}

// prepareLengths readies the job of the first stage.
func (g *Group) prepareLengths(c *call) error {
	a, j := &c.request.Arguments, c.job
	sending := []int{len(a.Src) / j.elemSize}
	if a.Op == algorithms.AllToAll {
		sending = a.Counts
		if err := cmp.Or(g.checkCounts("sendCounts", a.Counts), g.checkCounts("recvCounts", a.RecvCounts)); err != nil {
			return err
		}
		if err := c.bind(algorithms.Shares{Counts: a.Counts}, algorithms.Shares{Counts: a.RecvCounts}); err != nil {
			return err
		}
	}
	c.lengths = c.lengths[:0]
	for _, count := range sending {
		c.lengths = binary.LittleEndian.AppendUint64(c.lengths, uint64(count))
	}
	one := algorithms.Shares{Each: 1}
	_, receiving := a.Op.Lengths(c.scope.rank, c.scope.size, one, one)
	c.lengths = append(c.lengths, make([]byte, receiving*lengthSize)...)
	j.src, j.dst, j.inPlace = c.lengths[:len(sending)*lengthSize], c.lengths[len(sending)*lengthSize:], false
	j.elemSize, j.partialSize = lengthSize, lengthSize
	return g.stage(c, algorithms.Call{Op: a.Op, Bytes: len(j.dst), Widening: 1, Private: c.private()}, lengthsStage, one, one)
}

// secondStage follows the exchange of lengths.
func (g *Group) secondStage(c *call) {
	c.learned = c.learned[:0]
	for length := range slices.Chunk(c.job.dst, lengthSize) {
		c.learned = append(c.learned, int(binary.LittleEndian.Uint64(length)))
	}
	if failure := g.compareCounts(c.request.RecvCounts, c.learned); failure != nil {
		g.fail(c, failure)
	} else if err := g.prepareData(c, c.learned); err != nil {
		g.abort(c, err)
	} else {
		c.ticks = 0 // This stage may wait on other ranks, which have yet to be asked.
		g.run(c)
		g.watch()
	}
}

func (g *Group) prepareData(c *call, counts []int) error {
	a, j := &c.request.Arguments, c.job
	j.elemSize, j.partialSize = a.Type.Size(), a.Type.Size()
	in := algorithms.Shares{Counts: counts}
	switch {
	case a.Op == algorithms.AllToAll:
		return g.prepare(c, algorithms.Shares{Counts: a.Counts}, in)
	case a.Op.Writes(c.scope.rank, a.Root):
		err := checkLimit(a, counts)
		if err == nil {
			a.Dst, err = a.Allocate(counts)
		}
		if err != nil {
			return err
		}
	default:
		counts[min(c.scope.rank, len(counts)-1)] = len(a.Src) / j.elemSize
	}
	if !a.Op.Shared() {
		in = algorithms.Shares{Each: counts[0]}
	}
	return g.prepare(c, in, in)
}

func checkLimit(a *Arguments, counts []int) error {
	limit := cmp.Or(a.MaxBytes, DefaultMaxBytes)
	for sender, count := range counts {
		if !a.Op.Shared() {
			sender = a.Root
		}
		if count < 0 || count > limit/a.Type.Size() {
			return fmt.Errorf("rank %d sends %d elements, over the limit of %d bytes; raise it with muster.MaxBytes", sender, count, limit)
		}
	}
	return nil
}

// compareCounts holds what this rank expects from each other against what that one sends.
func (g *Group) compareCounts(expected, sent []int) *messages.Failure {
	for from := range expected {
		if expected[from] != sent[from] {
			return &messages.Failure{
				Cause: messages.Failure_MISMATCH,
				Field: fmt.Sprintf("the count from rank %d to rank %d", from, g.rank),
				Opinions: []*messages.Failure_Opinion{
					{Value: fmt.Sprint(sent[from]), Ranks: []int32{int32(from)}},
					{Value: fmt.Sprint(expected[from]), Ranks: []int32{int32(g.rank)}},
				},
			}
		}
	}
	return nil
}
