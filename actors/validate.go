package actors

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/kernels"
)

// unknown is the count of a call whose ranks exchange their lengths first.
const unknown = -1

// describe validates a call's arguments, and works out its descriptor and its job.
func (g *Group) describe(c *call) error {
	a := &c.request.Arguments
	c.descriptor = descriptor{op: a.Op, label: a.label, typ: a.Type, reduction: a.Reduction, custom: a.Custom, root: a.Root, counts: c.job.descriptor.counts[:0]}
	if a.Refusal != nil {
		return a.Refusal
	}
	if a.Root < 0 || a.Root >= g.Size() {
		return fmt.Errorf("root %d is not a rank of this group of %d", a.Root, g.Size())
	}
	if err := g.place(c); err != nil {
		return err
	}
	j := c.job
	j.typ, j.operator = a.Type, a.Reduction
	j.elemSize = max(1, a.Type.Size())
	j.partialSize = j.elemSize
	if a.Op.Reduces() {
		if err := j.findReduction(a); err != nil {
			return err
		}
	}
	if a.Allocate != nil || a.Op == algorithms.AllToAll && a.Uneven {
		c.count = unknown
		return g.prepareLengths(c)
	}
	shares, err := g.shares(a, c.scope.rank, j.elemSize)
	if err != nil {
		return err
	}
	c.count = shares.Each
	if a.Uneven {
		c.setCounts(a.Counts)
	}
	return g.prepare(c, shares, shares)
}

func (j *job) findReduction(a *Arguments) (err error) {
	switch {
	case a.Custom == nil && a.Reduction == 0:
		return errors.New("the reduction is nil")
	case a.Custom == nil:
		if j.reduction, err = kernels.For(a.Type, a.Reduction); err != nil {
			return err
		}
	case a.Custom.Type != a.Type:
		return fmt.Errorf("reduction %q is for %v, and the elements are %v", a.Custom.Name, a.Custom.Type, a.Type)
	default:
		j.reduction = a.Custom.Kernel
	}
	j.partialSize = j.reduction.PartialSize()
	return nil
}

// shares returns the lengths that the arguments imply.
func (g *Group) shares(a *Arguments, rank, elemSize int) (algorithms.Shares, error) {
	src, dst := len(a.Src)/elemSize, len(a.Dst)/elemSize
	switch {
	case a.Uneven:
		return algorithms.Shares{Counts: a.Counts}, g.checkCounts("counts", a.Counts)
	case a.Op == algorithms.Scatter, a.Op == algorithms.ReduceScatter, !a.Op.Reads(rank, a.Root):
		return algorithms.Shares{Each: dst}, nil
	case a.Op == algorithms.AllToAll && src%g.Size() != 0:
		return algorithms.Shares{}, fmt.Errorf("src has %d elements, which do not divide among %d ranks", src, g.Size())
	case a.Op == algorithms.AllToAll:
		return algorithms.Shares{Each: src / g.Size()}, nil
	default:
		return algorithms.Shares{Each: src}, nil
	}
}

func (g *Group) checkCounts(name string, counts []int) error {
	if len(counts) != g.Size() {
		return fmt.Errorf("%s has %d entries, and the group has %d ranks", name, len(counts), g.Size())
	}
	total := 0
	for rank, count := range counts {
		if count < 0 {
			return fmt.Errorf("%s[%d] is %d", name, rank, count)
		}
		if total += count; total < 0 || total > math.MaxInt/64 {
			return fmt.Errorf("%s add up to more than memory can hold", name)
		}
	}
	return nil
}

// bind checks the buffers against the lengths of the call, and gives them to its job.
func (c *call) bind(out, in algorithms.Shares) error {
	a, j := &c.request.Arguments, c.job
	rank := c.scope.rank
	wantSrc, wantDst := a.Op.Lengths(rank, c.scope.size, out, in)
	j.reads, j.writes, j.inPlaceAt = a.Op.Reads(rank, a.Root), a.Op.Writes(rank, a.Root), a.Op.InPlace(rank, in)*j.elemSize
	if j.reads && len(a.Src) != wantSrc*j.elemSize {
		return wrongLength("src", len(a.Src)/j.elemSize, wantSrc, a)
	}
	if j.writes && len(a.Dst) != wantDst*j.elemSize {
		return wrongLength("dst", len(a.Dst)/j.elemSize, wantDst, a)
	}
	err := j.take(a)
	if err == nil && j.inPlace && !slices.Equal(out.Counts, in.Counts) {
		return errors.New("dst may be src only if the counts to send equal those to receive")
	}
	return err
}

func wrongLength(buffer string, has, needs int, a *Arguments) error {
	if a.Uneven {
		return fmt.Errorf("%s has %d elements, and counts gives it %d", buffer, has, needs)
	}
	return fmt.Errorf("%s has %d elements, and the call needs %d", buffer, has, needs)
}
