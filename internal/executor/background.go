package executor

import (
	"runtime"
	"time"
)

// napFor is how long the background goroutine keeps away after a caller was here.
// While calls follow each other faster than this, they never have to wake it.
const napFor = 10 * time.Millisecond

func (l *Loop) background() {
	defer close(l.ended)
	nap := time.NewTimer(napFor)
	defer nap.Stop()
	for !l.inbox.closed.Load() {
		if l.wanted.Load() == 0 && l.hold.TryLock() {
			l.serve()
			l.hold.Unlock()
		}
		nap.Reset(napFor)
		select {
		case <-l.kick:
		case <-nap.C:
		}
	}
}

// serve turns the loop, and sleeps on the links, until callers are back.
// It is entered and left holding the loop.
func (l *Loop) serve() {
	for {
		l.housekeep()
		if l.turn() || l.advanced || l.visited {
			patience := lingerFor
			if l.advanced {
				patience = spinFor
			}
			l.spin(patience, func() bool { return l.visited && !l.busy() || l.wanted.Load() > 0 || l.inbox.closed.Load() })
		}
		callersNear := l.visited && !l.busy()
		l.visited = false
		if callersNear || l.wanted.Load() > 0 || l.inbox.closed.Load() || !l.sleep() {
			return
		}
	}
}

func (l *Loop) busy() bool {
	return l.unfinished > 0 || l.soon.Len() > 0 || l.links.Backlogged()
}

// sleep is the one place where a rank blocks. It lets go of the loop meanwhile,
// so that a new caller need not wait. It returns false if such a caller came.
func (l *Loop) sleep() bool {
	if l.soon.Len() > 0 || !l.links.Arm() {
		return true
	}
	l.asleep = true
	limit := l.untilNext()
	l.hold.Unlock()
	runtime.Gosched() // A caller that was just woken must not wait behind a blocked thread.
	if !l.inbox.full.Load() && !l.inbox.closed.Load() {
		l.links.Sleep(limit)
	}
	l.hold.Lock()
	if !l.asleep {
		return l.busy()
	}
	l.asleep = false
	l.links.Disarm()
	return true
}

// rouse gets the background goroutine's attention, napping or sleeping.
func (l *Loop) rouse() {
	l.endNap()
	l.links.Wake()
}

func (l *Loop) endNap() {
	select {
	case l.kick <- struct{}{}:
	default:
	}
}
