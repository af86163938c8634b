package actors

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/membership"
	"github.com/muster/muster/messages"
)

// This is the side of the membership actor that callers see.

// viewWait waits for a view after one, or after none. If watching, it waits only until Next is due.
type viewWait struct {
	errand
	ctx   context.Context
	after *view
	// limited has a watch end at the join timeout.
	watching, limited bool
	stuckFor          time.Duration
	group             *Group
}

// Messages to the membership actor.
type (
	cancelWait struct{ *viewWait }
	waitIsLate struct{ *viewWait }
	// ready follows the end of a view's groups, by when it is known which of their calls succeeded.
	ready struct{ after *view }
)

func (n *node) newViewWait(ctx context.Context, after *view) *viewWait {
	w := &viewWait{errand: errand{node: n}, ctx: ctx, after: after}
	w.cancel = func() { n.tell(cancelWait{w}) }
	w.begin = func() {
		if n.leaving != nil {
			w.finish(ErrClosed)
		} else {
			n.send(n.membership, w)
		}
	}
	return w
}

func (a *membershipActor) takeWait(w *viewWait) {
	current := a.node.world.view
	if a.evicted && !w.watching {
		a.evicted = false
		w.finish(membership.ErrEvicted)
		return
	}
	a.waits = append(a.waits, w)
	switch {
	case w.limited:
		a.tellAfter(a.node.JoinTimeout, waitIsLate{w})
	case !w.watching && (w.after == current || current.ending != nil):
		w.after = current
		current.end(current.losses())
		a.tell(ready{current})
	}
}

// passOver keeps callers from a view that was over before this member heard of it.
func (a *membershipActor) passOver(v *view) {
	v.evict()
	for _, w := range a.waits {
		if !w.watching {
			w.after = v
		}
	}
	a.tell(ready{v})
}

func (a *membershipActor) wantsView() bool {
	return slices.ContainsFunc(a.waits, func(w *viewWait) bool { return !w.watching || w.limited })
}

func (a *membershipActor) ready(m ready) {
	n := a.node
	switch {
	case !a.wantsView():
	case n.world == nil:
		a.apply(a.succession.Want(&messages.Seat{}))
	case n.world.view == m.after:
		seat := &messages.Seat{PreviousRank: int32(n.world.rank), Completed: n.world.completed, Progress: n.progressIn(m.after)}
		if n.world.tooSmall() { // No caller has had this view.
			before := membership.SeatOf(m.after.View, n.world.rank)
			seat.PreviousRank, seat.Completed = before.PreviousRank, before.Completed
		}
		a.apply(a.succession.Want(seat))
	}
}

// review answers each wait that is over, and keeps the ticks coming while they are needed.
func (a *membershipActor) review() {
	n := a.node
	n.vacancy.Store(a.succession.Vacancy())
	a.waits = slices.DeleteFunc(a.waits, func(w *viewWait) bool {
		switch {
		case n.leaving != nil:
			w.finish(ErrClosed)
		case n.world == nil:
			return false
		case w.after != n.world.view || w.watching && (w.after.troubled || w.after.changing || n.vacancy.Load()):
			w.group = n.world
			w.finish(nil)
		default:
			return false
		}
		return true
	})
	if !a.wantsView() {
		a.succession.Withdraw()
	}
	if !a.ticking && !n.parting && (a.succession.Active() || a.wantsView()) {
		a.ticking = true
		a.tellAfter(membership.TickEvery, membershipTick{})
	}
}

// failWaits fails those who wait for a view, and reports whether there were any.
func (a *membershipActor) failWaits(err error) (some bool) {
	for _, w := range slices.Clone(a.waits) {
		if !w.watching {
			some = true
			a.fail(w, err)
		}
	}
	return some
}

func (a *membershipActor) fail(w *viewWait, err error) {
	if i := slices.Index(a.waits, w); i >= 0 {
		a.waits = slices.Delete(a.waits, i, i+1)
		w.finish(err)
	}
}

func (a *membershipActor) cancelWait(w *viewWait) {
	switch {
	case !slices.Contains(a.waits, w):
	case w.watching && !w.limited:
		a.fail(w, contextError(w.ctx))
	default:
		a.fail(w, fmt.Errorf("%w: %s", contextError(w.ctx), a.progress()))
	}
}

// waitIsLate spares a spare, which may wait as long as the group is there.
func (a *membershipActor) waitIsLate(w *viewWait) {
	if limit := a.node.JoinTimeout; slices.Contains(a.waits, w) && (a.forming || w.limited || w.stuckFor >= limit) {
		a.fail(w, fmt.Errorf("%w after %v: %s", context.DeadlineExceeded, limit, a.progress()))
	}
}
