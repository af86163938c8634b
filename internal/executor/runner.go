package executor

import (
	"context"
	"runtime"
	"time"

	"github.com/muster/muster/internal/env"
)

// The states of a ticket.
const (
	running uint32 = iota
	parked
	finished
)

// enterTries bounds a caller's wait for the loop. After it, the holder does the caller's work.
const enterTries = 64

// startFor is what waking the background goroutine costs. A small call is often over by then.
const startFor = 2 * time.Microsecond

// Run implements env.Runner.
func (l *Loop) Run(ctx context.Context, t *env.Ticket) bool {
	if t.Wake == nil {
		t.Wake = make(chan struct{}, 1)
	}
	if t.State.Load() != running { // A load is far cheaper than a store.
		t.State.Store(running)
	}
	if l.submit(t, t) {
		turns := 0
		l.spin(spinFor, func() bool {
			turns++
			return l.own == nil || turns%turnsPerClockRead == 0 && ctx.Err() != nil
		})
		done := l.own == nil
		l.own = nil
		if l.leave(); done {
			return true
		}
	}
	if t.State.CompareAndSwap(running, parked) {
		select {
		case <-t.Wake:
		case <-ctx.Done():
			l.cancel(t)
			<-t.Wake
			return false // The cancellation may still be in the inbox.
		}
	}
	return true
}

// Start implements env.Runner.
func (l *Loop) Start(ctx context.Context, t *env.Ticket) {
	t.Wake = make(chan struct{})
	if t.Unwatch = unwatched; ctx.Done() != nil {
		begun := make(chan struct{})
		defer close(begun)
		t.Unwatch = context.AfterFunc(ctx, func() {
			<-begun
			l.cancel(t)
		})
	}
	if l.submit(t, nil) {
		until := l.Now() + startFor
		l.spin(startFor, func() bool { return t.State.Load() == finished || l.Now() > until })
		l.leave()
	}
}

func unwatched() bool { return true }

// Wait implements env.Runner.
func (l *Loop) Wait(t *env.Ticket) {
	if t.State.Load() != finished && l.enter() {
		l.spin(spinFor, func() bool { return t.State.Load() == finished })
		l.leave()
	}
	<-t.Wake
}

// WaitFor implements env.Runner.
func (l *Loop) WaitFor(t *env.Ticket, limit time.Duration) bool {
	start := l.Now()
	if !l.Poll(t) && limit > 0 && l.enter() {
		l.spin(spinFor, func() bool { return l.Poll(t) || l.Now()-start > limit })
		l.leave()
	}
	if left := limit - (l.Now() - start); !l.Poll(t) && left > 0 {
		select {
		case <-t.Wake:
		case <-time.After(left):
		}
	}
	return l.Poll(t)
}

// Poll implements env.Runner.
func (l *Loop) Poll(t *env.Ticket) bool { return t.State.Load() == finished }

// Advance implements env.Runner.
func (l *Loop) Advance() { l.advanced = true }

// Finish implements env.Runner.
func (l *Loop) Finish(t *env.Ticket) {
	l.unfinished--
	if l.visited = true; t == l.own {
		l.own = nil
		return
	}
	wake, unwatch := t.Wake, t.Unwatch
	was := t.State.Swap(finished)
	if unwatch != nil {
		unwatch()
		close(wake)
	} else if was == parked {
		wake <- struct{}{}
	}
}

// submit begins t, or has the holder begin it. It reports whether the caller now holds the loop,
// and then sets l.own.
func (l *Loop) submit(t, own *env.Ticket) bool {
	if !l.enter() {
		if l.Post(func() { l.begin(t) }) {
			return false
		}
		l.hold.Lock()
	}
	if l.inbox.full.Load() {
		l.turn() // The same goroutine may have posted a call that must come first.
	}
	l.own = own
	l.begin(t)
	l.settle()
	return true
}

func (l *Loop) begin(t *env.Ticket) {
	l.unfinished++
	t.Task.Begin()
}

func (l *Loop) cancel(t *env.Ticket) {
	l.Post(func() {
		if t.State.Load() != finished {
			t.Task.Cancel()
		}
	})
}

// enter tries to take the loop for a caller.
func (l *Loop) enter() bool {
	if !l.hold.TryLock() && !l.contend() {
		l.endNap() // The background goroutine may have stepped aside in vain.
		return false
	}
	l.visited = true
	if l.asleep {
		// What the sleeper watches is about to go out of date.
		l.asleep = false
		l.links.Wake()
		l.links.Disarm()
	}
	return true
}

// contend asks the background goroutine to step aside, should it be the holder.
func (l *Loop) contend() bool {
	l.wanted.Add(1)
	defer l.wanted.Add(-1)
	for range enterTries {
		runtime.Gosched()
		if l.hold.TryLock() {
			return true
		}
	}
	return false
}

// leave lets go of the loop, and hands any work that is left to the background goroutine.
func (l *Loop) leave() {
	busy := l.busy()
	l.hold.Unlock()
	if busy || l.inbox.full.Load() {
		l.endNap()
	}
}
