package muster

import (
	"context"
	"net/http"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/internal/metrics"
	"github.com/muster/muster/messages"
)

// SequenceNum is a 64-bit counter that is safe for concurrent use. Its zero value is
// unset: Get, Increment and GetAndIncrement fail until Set is called. Its binary form is
// 8 little-endian bytes.
type SequenceNum = actors.SequenceNum

// Sequence returns a copy of the number of ordered calls that this rank has made on the
// group. Ranks that have made the same calls have the same number. Named calls, sends and
// receives count apart.
func (g *Group) Sequence() *SequenceNum { return g.actor.Sequence() }

// Status asks every member what it is doing, and works out who is being waited for.
// It lists up to so many finished calls of each group. Members have a second to answer.
func (g *Group) Status(ctx context.Context, calls int) (*messages.Status, error) {
	if err := g.check(ctx); err != nil {
		return nil, err
	}
	return g.actor.Status(ctx, &messages.StatusRequest{Calls: uint32(max(0, calls))})
}

// Handler serves /healthz, /readyz, and this member's Prometheus /metrics, for the last view
// that [Group.Next] has given. Calls are timed from then on.
func (g *Group) Handler() http.Handler { return metrics.Handler(g.member.newest) }
