package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
)

// spoilt fills a buffer once its call has returned. A late write shows there, and a late read in a peer's result.
const spoilt = 0x5a5a5a5a

// makeCalls makes one call, or a few at once, or one on which the ranks disagree.
func (m *member) makeCalls(ctx context.Context, g *muster.Group, r *rand.Rand) error {
	if m.large() {
		return m.makeCall(ctx, m.drawCall(g, r, &collectives[0]))
	}
	switch choice := r.IntN(14); {
	case choice == 0 && g.Size() > 1:
		return m.disagree(ctx, g, r)
	case choice == 1:
		return m.makeCall(ctx, m.drawCall(g, r, &gatherUnknown))
	case (choice == 2 || choice == 3) && m.leaver >= 0:
		return nil // Neither a wait for a key nor one for any source can know that it was a leaver's to end.
	case choice == 2:
		return m.makeCall(ctx, m.drawCall(g, r, &passThroughStore))
	case choice == 3 && g.Size() > 1:
		return m.makeCall(ctx, m.drawCall(g, r, &passOn))
	case choice < 6:
		return m.overlap(ctx, g, r)
	case choice < 8:
		return m.makeCall(ctx, m.drawCall(g, r, &collectives[0]))
	}
	return m.makeCall(ctx, m.drawCall(g, r, &collectives[r.IntN(len(collectives))]))
}

func (m *member) drawCall(g *muster.Group, r *rand.Rand, kind *collective) *call {
	c := &call{
		collective: kind, g: g, members: g.View().Members, rank: g.Rank(), size: g.Size(),
		root: r.IntN(g.Size()), salt: r.Uint32(), reduction: pick[muster.Op](r, muster.Sum, muster.Sum, muster.Max, muster.Avg),
	}
	if kind.op == algorithms.Scan || kind.op == algorithms.ExclusiveScan {
		c.reduction = muster.Sum
	}
	// The longest take more chunks than a window holds.
	chunk := cmp.Or(m.Member.ChunkSize, 256) / 4
	c.count = r.IntN(pick(r, 2, chunk, 2*chunk, 7*chunk))
	if a := pick(r, algorithms.For(kind.op)...); r.IntN(2) == 0 && !m.large() && kind != &gatherUnknown && !strings.HasPrefix(a.Name, "hierarchical") {
		c.options = append(c.options, muster.Algorithm(a.Name))
	}
	c.src, c.want = c.input(c.rank, 0, c.length()), kind.want(c)
	if c.dst = make([]int32, len(c.want)); kind.op == algorithms.AllReduce && r.IntN(2) == 0 {
		c.dst = c.src
	}
	return c
}

func (c *call) length() int {
	if c.divides {
		return c.count * c.size
	}
	return c.count
}

func (m *member) makeCall(ctx context.Context, c *call) error {
	return m.check(ctx, c, c.make(ctx, c))
}

// check takes a call that has returned.
func (m *member) check(ctx context.Context, c *call, err error) error {
	defer m.spoil(c)
	if err == nil && !slices.Equal(c.dst, c.want) {
		return m.violate(ctx, "a wrong result: %v of %d on rank %d of %d succeeded with %.8x, not %.8x",
			c.op, c.count, c.rank, c.size, c.dst[:min(len(c.dst), 8)], c.want[:min(len(c.want), 8)])
	}
	return m.judge(ctx, err)
}

func (m *member) spoil(c *call) {
	for _, buffer := range [][]int32{c.src, c.dst} {
		for i := range buffer {
			buffer[i] = spoilt
		}
		m.returned = append(m.returned, buffer)
	}
}

func (j *job) checkReturnedBuffers() error {
	for _, buffer := range j.returned {
		if slices.ContainsFunc(buffer, func(value int32) bool { return value != spoilt }) {
			return errors.New("a buffer was written after its call had returned")
		}
	}
	return nil
}

// overlap starts a few calls together. Named ones start in another order on each rank.
func (m *member) overlap(ctx context.Context, g *muster.Group, r *rand.Rand) (err error) {
	calls, named := make([]*call, 2+r.IntN(2)), r.IntN(2) == 0
	works := make([]muster.Work, len(calls))
	for i := range calls {
		calls[i] = m.drawCall(g, r, &collectives[r.IntN(len(collectives))])
		if calls[i].options = append(calls[i].options, muster.Async(&works[i])); named {
			calls[i].options = append(calls[i].options, muster.Name(fmt.Sprint("call ", i)))
		}
	}
	for i := range calls {
		if named {
			i = (i + g.Rank()) % len(calls)
		}
		err = cmp.Or(err, calls[i].make(ctx, calls[i]))
	}
	for i, c := range calls {
		err = cmp.Or(err, m.check(ctx, c, works[i].Wait()))
	}
	return err
}

// disagree has one rank make another all-reduce than the rest. No rank may succeed, and the group must stay usable.
func (m *member) disagree(ctx context.Context, g *muster.Group, r *rand.Rand) error {
	c, longer := m.drawCall(g, r, &collectives[0]), r.IntN(2) == 0
	defer m.spoil(c)
	if c.rank == c.root && longer {
		c.dst, c.src = make([]int32, c.count+1), make([]int32, c.count+1)
	} else if c.rank == c.root {
		c.reduction = muster.Min
	}
	switch err := c.make(ctx, c); {
	case err == nil:
		return m.violate(ctx, "an all-reduce succeeded on rank %d, though rank %d made another", c.rank, c.root)
	case !is[*muster.MismatchError](err):
		return m.judge(ctx, err)
	}
	return nil
}
