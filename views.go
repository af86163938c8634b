package muster

import (
	"context"
	"fmt"

	"github.com/muster/muster/actors"
)

type (
	// View describes a group: the Number of its agreed view, and its Members in rank order.
	View = actors.View
	// Member is one rank of a [View]. PreviousRank is its rank in the group that Next was called on,
	// or -1, and Completed numbers the last ordered call that succeeded on it there.
	Member = actors.Member
)

// View returns the group's members, and how far each had got in the group before it.
func (g *Group) View() View { return g.actor.View() }

// Next returns the group of the next agreed view: without the members that have died or left,
// and with any newcomers that there is room for. Call it after a [PeerLostError]. For a subgroup
// it returns the survivors, in the same order. With an error it returns g, and may be called again.
//
// It ends this member's part in the view, so calls on all of the view's groups fail from then on.
// It waits until every member that answers has called it too. If this member has a newer view
// already, it returns that at once.
//
// It gives [ErrEvicted] once if the group has gone on without this member. The next call joins as a newcomer.
func (g *Group) Next(ctx context.Context) (*Group, error) {
	if err := g.check(ctx); err != nil {
		return g, err
	}
	next, err := g.member.wrap(g.actor.Next(ctx))
	if err != nil {
		return g, err
	}
	return next, nil
}

// AwaitChange returns once [Group.Next] is due: a member has died or has called Next, a call has
// lost a rank, this member was evicted, or a newcomer waits and would fit. It is for members that can be idle.
func (g *Group) AwaitChange(ctx context.Context) error {
	if err := g.check(ctx); err != nil {
		return err
	}
	return g.actor.AwaitChange(ctx)
}

// Steps is a job whose state is the same on every member, and changes only between steps.
type Steps struct {
	// Done reports, from the state alone, whether the job is over.
	Done func() bool
	// Work does one step, and keeps the result aside. It must leave the state as it is,
	// since the step may be done again in another group.
	Work func(ctx context.Context, g *Group) error
	// Commit applies the result of the last Work to the state.
	Commit func()
	// Save and Load carry the state to a member that lacks it.
	Save func() ([]byte, error)
	Load func([]byte) error
}

// RunSteps runs a job through deaths, partitions and newcomers, and returns the last group.
// Every step gets one verdict on all members: it commits, or is done again in the next view.
//
// All members start from the state of one. Newcomers are let in between steps, and go straight
// from [Join] to RunSteps, so make no calls before it. An evicted member joins again by itself.
//
// Work is done again after an error that another member caused. Any other error is returned:
// the others wait until this member calls Close, or RunSteps again.
func RunSteps(ctx context.Context, g *Group, s Steps) (*Group, error) {
	if err := g.check(ctx); err != nil {
		return g, err
	}
	if s.Done == nil || s.Work == nil || s.Commit == nil || s.Save == nil || s.Load == nil {
		return g, fmt.Errorf("%w: Steps needs all of Done, Work, Commit, Save and Load", ErrInvalid)
	}
	last, err := g.actor.RunSteps(ctx, actors.Steps{
		Done: s.Done, Commit: s.Commit, Save: s.Save, Load: s.Load,
		Work: func(ctx context.Context, now *actors.Group) error { return s.Work(ctx, g.member.groupOf(now)) },
	})
	if last != g.actor {
		g = g.member.groupOf(last)
	}
	return g, err
}
