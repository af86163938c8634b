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
type seat struct{ Color, Key, ID, Rank, PreviousRank, Completed int64 }

// Split makes a group of each color's ranks, ordered by key and then by rank. Every rank
// calls it. One with a negative color gets no group.
func (g *Group) Split(ctx context.Context, color, key int) (*Group, error) {
	return g.form(ctx, &Request{Arguments: Arguments{label: "split"}}, g.Size(), seat{Color: int64(color), Key: int64(key), PreviousRank: -1})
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
	return g.subgroup(ctx, ranks, seat{PreviousRank: -1})
}

func (g *Group) subgroup(ctx context.Context, ranks []int, own seat) (*Group, error) {
	own.Key = int64(slices.Index(ranks, g.rank))
	// The stream comes from the sorted list and the label from the given one, so that another order is a mismatch.
	a := Arguments{label: fmt.Sprintf("subgroup %v", ranks), parties: slices.Sorted(slices.Values(ranks))}
	return g.form(ctx, &Request{Arguments: a}, len(ranks), own)
}

// form all-gathers the seats. Each holds the number under which that member will know the new group.
func (g *Group) form(ctx context.Context, r *Request, size int, own seat) (sub *Group, err error) {
	n := g.node
	var id uint32
	n.do(func() {
		if g.closing {
			err = g.refusal(r.label)
		} else {
			id = n.reserve()
		}
	})
	if err != nil {
		return nil, err
	}
	own.ID, own.Rank = int64(id), int64(g.rank)
	r.Op, r.Type, r.Dst = algorithms.AllGather, kernels.Int64, make([]byte, size*binary.Size(seat{}))
	r.Src, _ = binary.Append(nil, binary.LittleEndian, own)
	g.Do(ctx, r)
	seats := make([]seat, size)
	_, _ = binary.Decode(r.Dst, binary.LittleEndian, seats)
	seats = slices.DeleteFunc(seats, func(s seat) bool { return s.Color != own.Color })
	slices.SortStableFunc(seats, func(a, b seat) int { return cmp.Compare(a.Key, b.Key) })

	n.do(func() {
		switch err = r.Err; {
		case err != nil:
		case n.leaving != nil || g.view.ending != nil:
			err = g.refusal(r.label)
		case own.Color >= 0:
			sub = g.child(seats)
		}
		n.unreserve(id)
	})
	return sub, err
}

func (g *Group) child(seats []seat) *Group {
	ranks, members, pasts := make([]int, len(seats)), make([]*peer, len(seats)), make([]Past, len(seats))
	for i, s := range seats {
		ranks[i], members[i], pasts[i] = int(s.Rank), g.members[s.Rank], Past{int(s.PreviousRank), uint64(s.Completed)}
	}
	name := fmt.Sprintf("%s[%s]", g.name, algorithms.FormatRanks(ranks, ","))
	idOf := func(rank int) uint32 { return uint32(seats[rank].ID) }
	sub := newGroup(g.view, name, slices.Index(ranks, g.rank), members, g.Topology().Of(ranks), idOf)
	sub.pasts = pasts
	return g.node.open(sub)
}
