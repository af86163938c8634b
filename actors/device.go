package actors

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/device"
	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/executor"
	"github.com/muster/muster/internal/workbench"
	"github.com/muster/muster/messages"
)

// deviceActor owns what this rank holds of one device. Driver calls can block, so all of
// them run on the actor's own thread, while its messages stay on the executor.
// After a sticky error, or a panic, it has failed for good, and refuses all further calls.
type deviceActor struct {
	node   *node
	pid    *actor.PID
	device device.Device
	name   string
	thread env.Thread
	bench  *workbench.Bench // used on the thread

	failure error
}

// deviceOp is work for a device. It is answered when the device is done with it, even if it has failed halfway.
type deviceOp struct {
	// queue puts the work on a stream, which it returns. With none, the work is done already.
	queue func(*workbench.Bench) (*device.Stream, error)
	// abandoned, if there is one, ends the wait. It is for an op that comes marked, on a stream of the caller's.
	abandoned *atomic.Bool
	answer    func(error)

	marked bool
	event  device.Event
	err    error
}

// opEnded is from the thread.
type opEnded struct{ *deviceOp }

func newDeviceActor(n *node, d device.Device) *deviceActor {
	info := d.Info()
	a := &deviceActor{node: n, device: d, name: fmt.Sprintf("%s device %q", info.Kind, info.Name), thread: n.NewThread(), bench: workbench.New(d)}
	a.pid = n.ctx.SpawnPrefix(n.props(a), "device")
	return a
}

func (a *deviceActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *deviceOp:
		a.thread.Poll(func() bool { return m.try(a.bench) }, func() { a.node.send(a.pid, opEnded{m}) })
	case opEnded:
		a.ended(m.deviceOp)
	case faulted:
		a.fail(fmt.Errorf("%w: %w", device.ErrFailed, m.cause))
	}
}

func (a *deviceActor) ended(op *deviceOp) {
	p, panicked := errors.AsType[*executor.Panic](op.err)
	if panicked {
		op.err = fmt.Errorf("%w: %w", device.ErrFailed, p)
	}
	if op.err != nil {
		if op.err = fmt.Errorf("%s: %w", a.name, op.err); errors.Is(op.err, device.ErrFailed) {
			a.fail(op.err)
		}
	}
	if op.answer(op.err); panicked {
		panic(fmt.Sprintf("%v, on the device's thread:\n%s", p.Value, p.Stack)) // For the supervisor.
	}
}

func (a *deviceActor) fail(cause error) {
	if a.failure == nil {
		a.failure = cause
		a.node.Log.Error("a device has failed", "error", cause)
	}
}

// try runs on the thread. Events are polled, since a driver makes no callback after a fault.
func (op *deviceOp) try(b *workbench.Bench) (done bool) {
	defer func() {
		if value := recover(); value != nil {
			op.err, done = &executor.Panic{Value: value, Stack: debug.Stack()}, true
		}
	}()
	if !op.marked {
		var stream *device.Stream
		if stream, op.err = op.queue(b); stream == nil {
			return true
		}
		var err error
		if op.event, err = b.Mark(*stream); err != nil {
			op.err = errors.Join(op.err, err)
			_ = b.Synchronize(*stream) // If that fails too, nothing runs any more.
			return true
		}
		op.marked = true
	}
	passed, err := b.Passed(op.event)
	if !passed && err == nil && (op.abandoned == nil || !op.abandoned.Load()) {
		return false
	}
	if op.abandoned == nil {
		b.Unmark(op.event)
	}
	if op.err == nil {
		op.err = err
	}
	return true
}

// tidy has f run on the thread, and then calls then, if there is one.
func (a *deviceActor) tidy(f func(*workbench.Bench) error, then func()) {
	a.node.send(a.pid, &deviceOp{
		queue: func(b *workbench.Bench) (*device.Stream, error) { return nil, f(b) },
		answer: func(err error) {
			if err != nil && a.failure == nil {
				a.node.Log.Warn("cannot give a device's resource back", "error", err)
			}
			if then != nil {
				then()
			}
		},
	})
}

func (a *deviceActor) returnSlot(slot *workbench.Slot) {
	a.tidy(func(b *workbench.Bench) error { b.ReturnSlot(slot); return nil }, nil)
}

func (a *deviceActor) status() *messages.DeviceStatus {
	info := a.device.Info()
	s := &messages.DeviceStatus{Kind: info.Kind, Name: info.Name, Id: info.ID, Memory: uint64(info.Memory), Island: info.Island}
	if a.failure != nil {
		s.Failure = validText(a.failure)
	}
	return s
}

// freeDevices is called off the executor, once the actors have stopped.
func (n *node) freeDevices() {
	for _, a := range n.devices {
		a.thread.Close(func() {
			for _, l := range n.loans {
				if l.device == a {
					a.bench.Abandon(l.slot)
				}
			}
			op := deviceOp{queue: func(b *workbench.Bench) (*device.Stream, error) { return nil, b.Clean() }}
			if op.try(a.bench); op.err != nil && a.failure == nil {
				n.Log.Warn("cannot give a device's resources back", "error", op.err)
			}
		})
	}
}
