package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/messages"
)

// fail ends a call for a reason found on this rank, and tells the other ranks.
func (g *Group) fail(c *call, failure *messages.Failure) {
	if c.failure != nil {
		return
	}
	failure.Origin = int32(g.rank)
	c.failure = failure
	g.report(c, g.others(c), false)
	g.unwind(c)
}

// unwind finishes a failed call, once its collective has let go of the buffers.
func (g *Group) unwind(c *call) {
	if c.worker != nil {
		g.node.send(c.worker.pid, abort{})
	} else if c.request != nil {
		g.finish(c)
	}
}

// abort fails a call for a cause that lies with this rank.
func (g *Group) abort(c *call, cause error) {
	if c.failure != nil && c.worker != nil {
		return
	}
	c.cause, c.failure = cause, nil
	g.fail(c, aborted(cause))
}

func aborted(cause error) *messages.Failure {
	return &messages.Failure{Cause: messages.Failure_ABORTED, Reason: fmt.Sprintf("%.1000s", validText(cause))}
}

// validText is for protobuf, which takes only UTF-8.
func validText(err error) string { return strings.ToValidUTF8(err.Error(), "?") }

func (g *Group) abortAll(cause error) {
	g.dropWildcards(func(*Request) error { return fmt.Errorf("muster: %s: %w", anyReceive, cause) })
	for c := range g.calls.all() {
		if c.request != nil {
			g.abort(c, cause)
		}
	}
}

func (g *Group) cancel(r *Request) {
	switch c := r.call; {
	case c == nil:
		g.matchWildcards()
	case c.failure != nil:
	case errors.Is(r.ctx.Err(), context.DeadlineExceeded):
		g.inquire(c, timeoutInquiry)
	default:
		g.abort(c, contextError(r.ctx))
	}
}

func (g *Group) trouble(m trouble) {
	c := g.calls.find(m.key)
	if c == nil || c.failure != nil {
		return
	}
	if m.cause != nil {
		g.abort(c, m.cause)
		return
	}
	if c.talk != nil && c.talk.disputed {
		g.inquire(c, mismatchInquiry) // A rank that disagreed may have left for that reason.
		return
	}
	if m.failure.Cause == messages.Failure_PEER_LOST {
		rank := int(m.failure.Ranks[0])
		if moved, ok := errors.AsType[movedOn](g.gone[rank]); ok {
			// Every rank may find this at once, so each tells only those that can be waiting for it.
			c.failure = g.failureFrom(rank, moved.Ending)
			g.report(c, slices.DeleteFunc(g.others(c), func(rank int) bool { return len(g.members[rank].links) == 0 }), false)
			g.unwind(c)
			return
		}
		g.explainLoss(c, m.failure)
	}
	g.fail(c, m.failure)
}

// explainLoss adds the reason, and any other ranks that went the same way.
func (g *Group) explainLoss(c *call, failure *messages.Failure) {
	why := func(rank int) string {
		return fmt.Sprint(cmp.Or(g.gone[rank], g.members[rank].gone, errLeft))
	}
	first := int(failure.Ranks[0])
	failure.Reason = strings.ToValidUTF8(why(first), "?")
	for _, rank := range g.others(c) {
		if rank != first && g.gone[rank] != nil && why(rank) == why(first) {
			failure.Ranks = append(failure.Ranks, int32(rank))
		}
	}
	slices.Sort(failure.Ranks)
}

func (g *Group) memberGone(p *peer) {
	if rank := slices.Index(g.members, p); rank >= 0 && p.gone != nil {
		g.lose(rank, p.gone)
	}
}

// lose fails only the calls that still need a rank: one that has done its part may go.
func (g *Group) lose(rank int, why error) {
	if g.gone[rank] != nil {
		return
	}
	g.gone[rank], g.goneList = why, append(g.goneList, rank)
	for c := range g.calls.all() {
		if c.worker != nil {
			g.node.send(c.worker.pid, rankGone(rank))
		}
		g.concludeIfHeard(c)
	}
	g.matchWildcards()
}

// HandleFailure implements actor.SupervisorStrategy, for the group's collectives.
func (a *groupActor) HandleFailure(_ *actor.ActorSystem, s actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	g := (*Group)(a)
	cause := g.node.logPanic(child, reason)
	s.RestartChildren(child)
	w := g.workers[slices.IndexFunc(g.workers, func(w *collective) bool { return w.pid.Equal(child) })]
	if w.assigned != nil {
		g.abort(w.assigned, cause)
	}
}

// faulted follows a panic in the group itself, after which no running call can be trusted.
func (g *Group) faulted(m faulted) { g.abortAll(m.cause) }
