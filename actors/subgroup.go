package actors

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/kernels"
)

// seat is what each rank tells the others to form a subgroup.
type seat struct{ Color, Key, ID, Rank int64 }

// Split makes a group of each color's ranks, ordered by key and then by rank. Every rank
// calls it. One with a negative color gets no group.
func (g *Group) Split(ctx context.Context, color, key int) (*Group, error) {
	return g.form(ctx, &Request{Arguments: Arguments{label: "split"}}, g.Size(), color, key)
}

// Subgroup makes a group of the ranks listed, in that order. Only they need call it; any other gets no group.
func (g *Group) Subgroup(ctx context.Context, ranks []int) (*Group, error) {
	for i, rank := range ranks {
		if rank < 0 || rank >= g.Size() {
			return nil, fmt.Errorf("%w: a subgroup cannot have rank %d of a group of %d", ErrInvalid, rank, g.Size())
		}
		if slices.Contains(ranks[:i], rank) {
			return nil, fmt.Errorf("%w: a subgroup cannot have rank %d twice", ErrInvalid, rank)
		}
	}
	if !slices.Contains(ranks, g.rank) {
		return nil, nil
	}
	// The stream comes from the sorted list and the label from the given one, so that another order is a mismatch.
	a := Arguments{label: fmt.Sprintf("subgroup %v", ranks), parties: slices.Sorted(slices.Values(ranks))}
	return g.form(ctx, &Request{Arguments: a}, len(ranks), 0, slices.Index(ranks, g.rank))
}

// form all-gathers the seats. Each holds the number under which that member will know the new group.
func (g *Group) form(ctx context.Context, r *Request, size, color, key int) (sub *Group, err error) {
	n := g.node
	var id uint32
	if !g.do(func() { id = n.reserve() }) {
		return nil, ErrClosed
	}
	r.Op, r.Type, r.Dst = algorithms.AllGather, kernels.Int64, make([]byte, size*binary.Size(seat{}))
	r.Src, _ = binary.Append(nil, binary.LittleEndian, seat{int64(color), int64(key), int64(id), int64(g.rank)})
	g.Do(ctx, r)
	seats := make([]seat, size)
	_, _ = binary.Decode(r.Dst, binary.LittleEndian, seats)
	seats = slices.DeleteFunc(seats, func(s seat) bool { return s.Color != int64(color) })
	slices.SortStableFunc(seats, func(a, b seat) int { return cmp.Compare(a.Key, b.Key) })

	err = ErrClosed
	n.world.do(func() {
		if err = r.Err; err == nil && color >= 0 {
			sub = g.child(seats)
		}
		n.unreserve(id)
	})
	return sub, err
}

func (g *Group) child(seats []seat) *Group {
	ranks, members := make([]int, len(seats)), make([]*peer, len(seats))
	for i, s := range seats {
		ranks[i], members[i] = int(s.Rank), g.members[s.Rank]
	}
	name := fmt.Sprintf("%s[%s]", g.name, algorithms.FormatRanks(ranks, ","))
	idOf := func(rank int) uint32 { return uint32(seats[rank].ID) }
	return g.node.open(newGroup(g.node, name, slices.Index(ranks, g.rank), members, g.Topology().Of(ranks), idOf))
}
