package executor

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/internal/fifo"
)

// timers is the real env.Clock.
type timers struct {
	epoch time.Time
	due   []timer // the earliest first, so that most new ones go at the end
	soon  fifo.Queue[func()]
}

type timer struct {
	at time.Duration
	f  func()
}

// Now implements env.Clock.
func (t *timers) Now() time.Duration { return time.Since(t.epoch) }

// After implements env.Clock.
func (t *timers) After(d time.Duration, f func()) {
	if d == 0 {
		t.soon.Push(f)
		return
	}
	at := t.Now() + d
	i, _ := slices.BinarySearchFunc(t.due, at, func(other timer, at time.Duration) int { return cmp.Compare(other.at, at) })
	t.due = slices.Insert(t.due, i, timer{at, f})
}

func (t *timers) fireSoon() {
	for range t.soon.Len() {
		t.soon.Pop()()
	}
}

func (t *timers) fireDue(now time.Duration) {
	n := 0
	// A timer that one of these sets is later than all of them, so it cannot move them.
	for ; n < len(t.due) && t.due[n].at <= now; n++ {
		t.due[n].f()
	}
	t.due = slices.Delete(t.due, 0, n)
}

// untilNext returns how long the loop may sleep.
func (t *timers) untilNext() time.Duration {
	if len(t.due) == 0 {
		return time.Hour
	}
	return max(0, t.due[0].at-t.Now())
}
