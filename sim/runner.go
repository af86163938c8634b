package sim

import (
	"context"
	"slices"
	"time"

	"github.com/muster/muster/internal/env"
)

// runner is a process's env.Runner.
type runner struct{ *process }

const finished = 1

// cancelTime is how soon a call must honour its context.
const cancelTime = 100 * time.Millisecond

// watch is an unfinished ticket whose context can end.
type watch struct {
	ctx     context.Context
	ticket  *env.Ticket
	process *process
}

func (r runner) Start(ctx context.Context, t *env.Ticket) {
	t.State.Store(0)
	if ctx.Done() != nil {
		r.watched = append(r.watched, watch{ctx, t, r.process})
	}
	r.unfinished++
	r.trace.timeline.begin(r.now, r.index, t)
	t.Task.Begin()
}

func (r runner) Run(ctx context.Context, t *env.Ticket) bool {
	r.Start(ctx, t)
	r.Wait(t)
	return ctx.Err() == nil
}

func (r runner) Wait(t *env.Ticket) {
	if t.State.Load() != finished {
		r.awaited = t
		r.suspend()
	}
}

// WaitFor looks less and less often, so that a long wait takes few events.
func (r runner) WaitFor(t *env.Ticket, limit time.Duration) bool {
	for start := r.now; !r.Poll(t); r.sleep(min((r.now-start)/8, limit-(r.now-start))) {
		if r.now-start >= limit {
			return false
		}
	}
	return true
}

func (r runner) Poll(t *env.Ticket) bool {
	r.sleep(r.delay(wakeDelay))
	return t.State.Load() == finished
}

func (runner) Advance() {}

func (r runner) Finish(t *env.Ticket) {
	if t.State.Swap(finished) == finished {
		r.violate("process %d answered a request twice", r.index)
	}
	r.unfinished--
	r.reach(callEnd)
	r.trace.timeline.end(r.now, t)
	r.watched = slices.DeleteFunc(r.watched, func(w watch) bool { return w.ticket == t })
	if r.awaited == t {
		r.awaited = nil
		r.wakeIn(r.delay(wakeDelay))
	}
}

// noticeCancellations follows anything that may have ended a context.
func (s *simulation) noticeCancellations() {
	s.watched = slices.DeleteFunc(s.watched, func(w watch) bool {
		if w.ctx.Err() == nil {
			return false
		}
		w.process.After(0, func() {
			if w.ticket.State.Load() != finished {
				w.ticket.Task.Cancel()
			}
		})
		ended := s.now
		w.process.After(cancelTime, func() {
			if w.ticket.State.Load() != finished && w.process.wokenAt <= ended {
				s.violate("a call of process %d goes on, %v after its context ended", w.process.index, cancelTime)
			}
		})
		return true
	})
}
