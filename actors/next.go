package actors

import (
	"context"
	"fmt"

	"github.com/muster/muster/membership"
)

// Past is what a group says of one rank's part in the group before it.
type Past struct {
	// PreviousRank is -1 for a rank that was not there.
	PreviousRank int
	// Completed numbers, from 1, the last ordered call that succeeded on it there, as [Stats] does.
	Completed uint64
}

// Member is one rank of a group.
type Member struct {
	// ID stays the same from view to view, and is new for each Join.
	ID, Address string
	Past
}

// View describes a group.
type View struct {
	// Number counts the agreed views, from 1.
	Number int
	// Members is in rank order.
	Members []Member
}

// View returns the group's members, and what each had done when the group before it ended.
func (g *Group) View() View {
	v := View{Number: g.ViewNumber(), Members: make([]Member, g.Size())}
	for rank, p := range g.members {
		if v.Members[rank] = (Member{ID: p.Id, Address: p.Address}); g.IsWhole() {
			seat := membership.SeatOf(g.view.View, rank)
			v.Members[rank].Past = Past{int(seat.PreviousRank), seat.Completed}
		} else {
			v.Members[rank].Past = g.pasts[rank]
		}
	}
	return v
}

// ViewNumber returns the Number of [Group.View].
func (g *Group) ViewNumber() int { return int(g.view.Number) }

// IsWhole reports whether the group is a whole view, and no subgroup.
func (g *Group) IsWhole() bool { return g == g.view.whole }

// Whole returns the whole group of the same view.
func (g *Group) Whole() *Group { return g.view.whole }

// Next returns the group that follows this one, in a view of at least the minimum size.
func (g *Group) Next(ctx context.Context) (*Group, error) {
	next, err := g.Whole().advance(ctx)
	if err == nil {
		next, err = next.grown(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("muster: no next view: %w", err)
	}
	if g.IsWhole() {
		return next, nil
	}
	return g.survivorsIn(ctx, next)
}

// advance returns the whole group of a later view, of any size.
func (g *Group) advance(ctx context.Context) (*Group, error) {
	w := g.node.newViewWait(ctx, g.view)
	err := w.run(ctx)
	return w.group, err
}

func (g *Group) tooSmall() bool { return g.Size() < g.node.MinSize }

// grown passes over views that are too small. They are agreed all the same, so that the quorum shrinks with the group.
func (g *Group) grown(ctx context.Context) (_ *Group, err error) {
	for err == nil && g.tooSmall() {
		if err = g.awaitChange(ctx, true); err == nil {
			g, err = g.advance(ctx)
		}
	}
	return g, err
}

// AwaitChange returns once there is a reason to call Next.
func (g *Group) AwaitChange(ctx context.Context) error { return g.awaitChange(ctx, false) }

func (g *Group) awaitChange(ctx context.Context, limited bool) error {
	w := g.node.newViewWait(ctx, g.view)
	w.watching, w.limited = true, limited
	return w.run(ctx)
}

// survivorsIn forms a subgroup again. It does not try again in a further view, since a rank
// with several subgroups would then be forming one while its peers form another.
func (g *Group) survivorsIn(ctx context.Context, whole *Group) (*Group, error) {
	var ranks []int
	for rank, p := range g.members {
		now := whole.rankOf(p.Id)
		if now >= 0 && membership.SeatOf(whole.view.View, now).Since <= g.view.Number {
			ranks = append(ranks, now)
		} else if rank == g.rank {
			return nil, fmt.Errorf("muster: no next subgroup: %w", membership.ErrEvicted)
		}
	}
	own := seat{PreviousRank: int64(g.rank)}
	g.node.do(func() { own.Completed = int64(g.completed) })
	sub, err := whole.subgroup(ctx, ranks, own)
	if isLoss(err) {
		g.node.do(func() { whole.view.end(whole.view.losses()) })
	}
	return sub, err
}
