package muster

import (
	"context"
	"fmt"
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
	if ctx == nil || g == nil || g.actor == nil {
		return fmt.Errorf("%w: %v needs a context, and a group from Join", ErrInvalid, r.Op)
	}
	for _, option := range options {
		if option != nil {
			option(&r.Options)
		}
	}
	reusable := g.actor.Do(ctx, r.Request)
	err := r.Err
	if reusable {
		r.Reset()
		requests.Put(r.Request)
	}
	return err
}

// into has the request allocate its result as one slice, and point parts at each rank's share of it.
func into[T Element](r request, parts [][]T) request {
	r.Allocate = func(counts []int) []byte {
		all := make([]T, algorithms.Shares{Counts: counts}.Before(len(counts)))
		rest := all
		for rank, count := range counts {
			parts[rank], rest = rest[:count:count], rest[count:]
		}
		return bytesOf(all)
	}
	return r
}
