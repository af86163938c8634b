package muster

import (
	"context"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/algorithms"
)

// AnySource, given to Recv, takes the oldest send with its tag from whichever rank.
const AnySource = actors.AnySource

// Send gives data to the rank that calls Recv with the same tag, from 0 to 2³¹-1. Sends
// with one tag arrive in order, and count apart from collectives. A small one may return
// before it is received, but a program must not rely on that: use [Async] to exchange.
func Send[T Element](ctx context.Context, g *Group, data []T, to, tag int, options ...Option) error {
	r := newRequest(algorithms.Transfer, nil, data)
	r.Peer, r.Tag = to, tag
	return r.send(ctx, g, options)
}

// Recv fills buf from a Send of the same type and length. After [AnySource], [Report]
// gives the sender as Stats.Peer.
func Recv[T Element](ctx context.Context, g *Group, buf []T, from, tag int, options ...Option) error {
	r := newRequest(algorithms.Transfer, buf, nil)
	r.Peer, r.Tag, r.Receiving = from, tag, true
	return r.send(ctx, g, options)
}
