package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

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
	marks  []mark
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
	// RecvCounts is what an uneven all-to-all expects from each rank; Counts is what it sends.
	RecvCounts []int
	// A transfer is a send to Peer or, if Receiving, a receive from it.
	Peer, Tag int
	Receiving bool
	// Allocate, if set, makes Dst once the ranks have exchanged their lengths.
	// It gets the length of each share, or of the whole.
	Allocate func(counts []int) ([]byte, error)
	// Refusal, if set, is why the call cannot be made. It still spends its number.
	Refusal error
	Options

	// label names a call that is made on the user's behalf, and parties may limit it to some ranks. Root is then an index of those.
	label   string
	parties []int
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
	// Name, if set, matches the call with those of the same name, not by order.
	Name         string
	Channels     int
	Reproducible bool
	// Placement is nil for buffers in host memory.
	Placement *Placement
	Workspace Workspace
	// Stats, if set, is filled in before the reply.
	Stats *Stats
	// Work, if set, follows the call, which is only started.
	Work *Work
}

// Stats says how one rank ran a call.
type Stats struct {
	// Sequence counts from 1: among the group's ordered calls, those of one name, or the transfers of one tag.
	Sequence  uint64
	Algorithm string
	// ChosenBy is "forced", "profile" or "model", and Estimate is the model's time.
	ChosenBy        string
	Estimate        time.Duration
	Channels, Rails int
	// Steps is the length of this rank's schedule.
	Steps                    int
	BytesSent, BytesReceived int
	// Peer is the other rank of a send or a receive.
	Peer int
	// Workspace is "host" or "device" for a call on device memory.
	Workspace string
}

// Work is a call that has been started. Dropping it neither cancels nor reorders the call.
type Work struct{ request *Request }

// Done reports whether the call has finished, without waiting.
func (w *Work) Done() bool {
	return w.request == nil || w.request.group.node.Runner.Poll(&w.request.ticket)
}

// Wait returns the call's error once it has finished. Any number of goroutines may wait.
func (w *Work) Wait() error {
	if w.request == nil {
		return fmt.Errorf("%w: no call was started with this Work", ErrInvalid)
	}
	w.request.group.node.Runner.Wait(&w.request.ticket)
	return w.request.Err
}

// WaitFor reports whether the call has finished, waiting up to a limit for that. The call goes on in either case.
func (w *Work) WaitFor(limit time.Duration) bool {
	return w.request == nil || w.request.group.node.Runner.WaitFor(&w.request.ticket, limit)
}

// DefaultMaxBytes limits each share that is allocated on a peer's word.
const DefaultMaxBytes = 2 << 30

// Do sends r to the group and waits for the reply. It reports whether r may be used again.
func (g *Group) Do(ctx context.Context, r *Request) bool {
	r.address(ctx, g)
	return g.node.Runner.Run(r.ctx, &r.ticket)
}

// Start sends r to the group, and has r.Work follow it. The request cannot be used again.
func (g *Group) Start(ctx context.Context, r *Request) {
	r.ticket, r.Work.request = env.Ticket{}, r
	r.address(ctx, g)
	r.Counts, r.RecvCounts = slices.Clone(r.Counts), slices.Clone(r.RecvCounts)
	g.node.Runner.Start(r.ctx, &r.ticket)
}

func (r *Request) address(ctx context.Context, g *Group) {
	if ctx == nil {
		ctx, r.Refusal = context.Background(), errors.New("the context is nil")
	}
	if (r.Placement != nil || len(g.node.Devices) > 0) && r.Refusal == nil && r.Op.Valid() {
		r.Refusal = g.checkBuffers(&r.Arguments)
	}
	if r.marks = nil; r.Placement != nil && r.Refusal == nil && r.Op.Valid() {
		r.markStreams(g.node)
	}
	r.ctx, r.group, r.ticket.Task = ctx, g, (*task)(r)
}

// Reset drops what a finished request refers to.
func (r *Request) Reset() { r.Arguments, r.Err, r.ctx, r.group = Arguments{}, nil, nil, nil }

// task is a Request on the executor.
type task Request

// cancel says that a request's context is done.
type cancel Request

func (t *task) Begin() {
	if t.group.closing {
		(*Request)(t).reply(t.group.refusal(t.Op.String()))
		return
	}
	t.group.mailbox.PostUserMessage((*Request)(t))
}

func (t *task) Cancel() { t.group.node.send(t.group.pid, (*cancel)(t)) }

func (r *Request) reply(err error) {
	if r.Err, r.call = err, nil; r.marks != nil {
		r.unmarkStreams()
	}
	r.group.node.Runner.Finish(&r.ticket)
}
