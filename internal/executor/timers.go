package executor

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/fifo"
)

// timers is the real env.Clock. A rank has a handful of timers at most.
type timers struct {
	epoch time.Time
	due   []timer // the latest first
	soon  fifo.Queue[func()]
}

type timer struct {
	at time.Duration
	f  func()
}

func (t *timers) now() time.Duration { return time.Since(t.epoch) }

// After implements env.Clock.
func (t *timers) After(d time.Duration, f func()) {
	if d == 0 {
		t.soon.Push(f)
		return
	}
	at := t.now() + d
	i := len(t.due)
	for i > 0 && t.due[i-1].at <= at {
		i--
	}
	t.due = slices.Insert(t.due, i, timer{at, f})
}

func (t *timers) fireSoon() {
	for range t.soon.Len() {
		t.soon.Pop()()
	}
}

func (t *timers) fireDue(now time.Duration) {
	for n := len(t.due) - 1; n >= 0 && t.due[n].at <= now; n = len(t.due) - 1 {
		f := t.due[n].f
		t.due = slices.Delete(t.due, n, n+1)
		f()
	}
}

// untilNext returns how long the loop may sleep.
func (t *timers) untilNext() time.Duration {
	if len(t.due) == 0 {
		return time.Hour
	}
	return max(0, t.due[len(t.due)-1].at-t.now())
}
