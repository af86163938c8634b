package executor

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/env"
)

// Links is what the loop needs of the transport. Only Sleep and Wake are called
// without holding the loop.
type Links interface {
	// Poll moves what frames it can without blocking, and reports whether any moved.
	Poll() bool
	// Flush writes what the actors have queued.
	Flush()
	// Backlogged reports whether written frames still wait in the links' own memory.
	Backlogged() bool
	// Check looks for what is too costly to look for in every Poll.
	Check()
	// Pause lets others use the core, after so many fruitless turns.
	// It returns false if the loop had better sleep.
	Pause(turns int) bool
	// Arm asks peers for a wake-up. It returns false if there is work already.
	Arm() bool
	// Sleep blocks until a link has work, Wake is called, or the time is up.
	Sleep(time.Duration)
	Disarm()
	Wake()
}

const (
	// The loop goes on polling for spinFor after a task has advanced, and for lingerFor
	// after any other traffic: long enough to serve a burst, and no burden under a trickle.
	spinFor, lingerFor = 2 * time.Millisecond, 100 * time.Microsecond
	// checkEvery is the interval of Links.Check while the loop is awake.
	checkEvery = 500 * time.Microsecond
	// turnsPerClockRead keeps the clock off the path of a warm call.
	turnsPerClockRead = 32
)

// Loop runs an Executor against real links and real time. A caller that waits
// holds the loop and turns it, for every other caller too, so a warm call costs
// no goroutine switch. A background goroutine turns it when no caller does.
type Loop struct {
	Executor
	timers
	links Links

	hold sync.Mutex
	// Guarded by hold.
	unfinished int         // tickets begun and not finished
	own        *env.Ticket // the holder's, until it finishes; that needs no atomic operation
	turns      uint
	checked    time.Duration
	advanced   bool // a task got further in this turn
	asleep     bool // the links are armed, and the background goroutine is in Sleep
	visited    bool // a caller has come or finished since the background goroutine last looked

	wanted atomic.Int32 // callers that are trying for hold
	inbox  inbox
	kick   chan struct{}
	ended  chan struct{}
}

// NewLoop starts a loop over links.
func NewLoop(links Links) *Loop {
	l := &Loop{links: links, kick: make(chan struct{}, 1), ended: make(chan struct{})}
	l.epoch = time.Now()
	go l.background()
	return l
}

// Close stops the background goroutine, and calls last while holding the loop.
// Tickets that come later must finish as they begin.
func (l *Loop) Close(last func()) {
	l.inbox.close()
	l.rouse()
	<-l.ended
	l.hold.Lock()
	defer l.hold.Unlock()
	l.turn()
	last()
}

// Post has f called on the executor. Any goroutine may call it.
// It returns false if the loop is closed.
func (l *Loop) Post(f func()) bool {
	if !l.inbox.put(f) {
		return false
	}
	l.rouse()
	return true
}

// turn does one round of work, and reports whether anything moved.
func (l *Loop) turn() (moved bool) {
	l.advanced = l.soon.Len() > 0
	if l.inbox.full.Load() {
		l.advanced = true
		for _, f := range l.inbox.take() {
			f()
		}
	}
	moved = l.links.Poll() || l.advanced
	if l.soon.Len() > 0 {
		l.fireSoon()
	}
	if l.turns++; l.turns%turnsPerClockRead == 0 {
		l.housekeep()
	}
	if moved || !l.Idle() {
		l.settle()
	}
	return moved
}

// settle runs the actors, and writes what they send, until both are quiet.
func (l *Loop) settle() {
	for {
		l.Drain()
		l.links.Flush()
		if l.Idle() {
			return
		}
	}
}

func (l *Loop) housekeep() {
	now := l.Now()
	l.fireDue(now)
	if now-l.checked > checkEvery {
		l.checked = now
		l.links.Check()
	}
	l.settle()
}

// spin turns the loop until stop says so, or it has been idle for too long: at first, for patience.
// It turns at least once, or a run of calls that finish at once would starve the peers.
func (l *Loop) spin(patience time.Duration, stop func() bool) {
	var until time.Duration
	for turns, idle := 1, 0; ; turns++ {
		switch moved := l.turn(); {
		case stop():
			return
		case l.advanced:
			idle, patience = 0, spinFor
		case moved:
			idle, patience = 0, max(patience, lingerFor)
		default:
			if idle++; !l.links.Pause(idle) {
				return
			}
		}
		if turns%turnsPerClockRead == 0 {
			now := l.Now()
			if until, patience = max(until, now+patience), 0; now >= until {
				return
			}
		}
	}
}

// inbox holds what other goroutines want done on the executor.
type inbox struct {
	mu           sync.Mutex
	items, taken []func()
	full, closed atomic.Bool
}

func (in *inbox) put(f func()) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed.Load() {
		return false
	}
	in.items = append(in.items, f)
	in.full.Store(true)
	return true
}

// take returns the items, which are valid until the next take.
func (in *inbox) take() []func() {
	in.mu.Lock()
	defer in.mu.Unlock()
	clear(in.taken)
	in.items, in.taken = in.taken[:0], in.items
	in.full.Store(false)
	return in.taken
}

func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed.Store(true)
}
