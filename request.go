package muster

import (
	"context"
	"sync"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/algorithms"
)

var requests = sync.Pool{New: func() any { return new(actors.Request) }}

// request is a call being put together.
type request struct{ *actors.Request }

func newRequest[T Element](op algorithms.Operation, dst, src []T) request {
	r := request{requests.Get().(*actors.Request)}
	r.Op, r.Type, r.Dst, r.Src = op, typeOf[T](), bytesOf(dst), bytesOf(src)
	return r
}

func (r request) reducing(op Op) request {
	if op != nil {
		op.apply(&r.Arguments)
	}
	return r
}

func (r request) rooted(root int) request {
	r.Root = root
	return r
}

func (r request) uneven(counts []int) request {
	r.Counts, r.Uneven = counts, true
	return r
}

// send gives the request to the group's actor, and waits for the reply.
func (r request) send(ctx context.Context, g *Group, options []Option) error {
	if g == nil || g.actor == nil {
		return errNoGroup
	}
	for _, option := range options {
		if option != nil {
			option(&r.Options)
		}
	}
	if r.Work != nil {
		g.actor.Start(ctx, r.Request)
		return nil
	}
	reusable := g.actor.Do(ctx, r.Request)
	err := r.Err
	if reusable {
		r.Reset()
		requests.Put(r.Request)
	}
	return err
}

// sendForParts has the call allocate its result as one slice, and returns each rank's share of it.
func sendForParts[T Element](ctx context.Context, g *Group, r request, options []Option) ([][]T, error) {
	var parts [][]T
	if g.check(context.Background()) == nil && r.Op.Writes(g.Rank(), r.Root) {
		parts = make([][]T, g.Size())
	}
	r.Allocate = func(counts []int) ([]byte, error) {
		all := make([]T, algorithms.Shares{Counts: counts}.Before(len(counts)))
		rest := all
		for rank, count := range counts {
			parts[rank], rest = rest[:count:count], rest[count:]
		}
		return bytesOf(all), nil
	}
	if err := r.send(ctx, g, options); err != nil {
		return nil, err
	}
	return parts, nil
}
