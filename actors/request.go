package actors

import (
	"context"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/kernels"
)

// Request is the message that asks a group for one call.
type Request struct {
	Arguments
	// Err is the reply.
	Err error

	ticket env.Ticket
	ctx    context.Context
	group  *Group
	call   *call // while the group works on it
}

// Arguments are a call as its caller gave it. The group validates them.
type Arguments struct {
	Op        algorithms.Operation
	Type      kernels.Type
	Reduction kernels.Op
	// Custom, if set, stands in for Reduction.
	Custom   *Custom
	Root     int
	Src, Dst []byte
	// Counts, if Uneven, gives each rank's share in elements.
	Counts []int
	Uneven bool
	// Allocate, if set, makes Dst once the ranks have exchanged their lengths.
	// It gets the length of each share, or of the whole.
	Allocate func(counts []int) []byte
	Options
}

// Custom is a user's reduction.
type Custom struct {
	Name   string
	Type   kernels.Type
	Kernel *kernels.Reduction
}

// Options are what a caller may add to any call.
type Options struct {
	// Algorithm, if set, is used in place of the planner's choice.
	Algorithm string
	// MaxBytes, unless zero, replaces DefaultMaxBytes.
	MaxBytes int
}

// DefaultMaxBytes limits each share that is allocated on a peer's word.
const DefaultMaxBytes = 2 << 30

// Do sends r to the group and waits for the reply. It reports whether r may be used again.
func (g *Group) Do(ctx context.Context, r *Request) bool {
	r.ctx, r.group, r.ticket.Task = ctx, g, (*task)(r)
	return g.node.Runner.Run(ctx, &r.ticket)
}

// Reset drops what a finished request refers to.
func (r *Request) Reset() { r.Arguments, r.Err, r.ctx, r.group = Arguments{}, nil, nil, nil }

// task is a Request on the executor.
type task Request

// cancel says that a request's context is done.
type cancel Request

func (t *task) Begin() {
	if t.group.closing {
		(*Request)(t).reply(ErrClosed)
		return
	}
	t.group.node.system.Root.Send(t.group.pid, (*Request)(t))
}

func (t *task) Cancel() { t.group.node.send(t.group.pid, (*cancel)(t)) }

func (r *Request) reply(err error) {
	r.Err, r.call = err, nil
	r.group.node.Runner.Finish(&r.ticket)
}
