package env

import (
	"context"
	"sync/atomic"
	"time"
)

// Runner carries callers' requests to the executor.
type Runner interface {
	// Run begins t and returns once it has finished. Any goroutine may call it.
	// It reports whether t may be used again.
	Run(ctx context.Context, t *Ticket) (reusable bool)
	// Start begins t, which goes on in the background. Any goroutine may call it.
	Start(ctx context.Context, t *Ticket)
	// Wait returns once a started ticket has finished. Any goroutine may call it.
	Wait(t *Ticket)
	// WaitFor is Wait with a limit, and reports whether the ticket has finished.
	WaitFor(t *Ticket, limit time.Duration) bool
	// Poll reports whether a started ticket has finished. Any goroutine may call it.
	Poll(t *Ticket) bool
	// Advance says that a task has got further, so that more is worth spinning for.
	Advance()
	// Finish wakes whoever waits for t. Its task must not touch t afterwards.
	Finish(t *Ticket)
}

// Task is the executor's side of a request.
type Task interface {
	Begin()
	// Cancel says that the context of a task that has begun, and not finished, is done.
	Cancel()
}

// Ticket follows one request. All but Task belongs to the Runner.
type Ticket struct {
	Task Task

	State atomic.Uint32
	Wake  chan struct{}
	// Unwatch is set for a started ticket, and stops the watch on its context.
	Unwatch func() bool
}
