package transport

import (
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/muster/muster/internal/cache"
)

// How long a yield takes tells who else wants the core.
const (
	// A yield that takes this long has let another thread run.
	sharedYield = 10 * time.Microsecond
	// One that keeps taking this long has given the core to busy strangers. Sleeping is
	// then far better, since the kernel lets a process that wakes go first.
	lateYield  = time.Millisecond
	lateStreak = 3
	sleepyFor  = 20 * time.Millisecond
	// But ranks in a large transfer keep each other waiting as long, and sleeping would halve
	// their pace. So this much traffic earns a yield another try.
	bulk = 4 << 20
)

// waiting decides what a rank does with its core between polls.
type waiting struct {
	// spins is how many fruitless turns pass before the core is offered to others.
	spins    int
	siblings bool // other ranks share this Go runtime

	epoch       time.Time
	shared      bool
	late        float64
	traffic     int // bytes, in both directions
	sleepyUntil time.Duration
}

// ShareCores implements env.Network.
func (w *waiting) ShareCores(onHost, inProcess int) {
	w.siblings, w.spins = inProcess > 1, 0
	if onHost <= runtime.GOMAXPROCS(0) {
		w.spins = 500
	}
}

// Pause implements executor.Links.
func (p *Poller) Pause(turns int) bool {
	spins := p.spins
	if len(p.sockets) > 0 {
		spins /= 10 // A turn with a system call in it is that much longer.
	}
	switch {
	case turns <= spins:
		cache.Relax()
	case p.siblings:
		runtime.Gosched()
	default:
		return p.yield()
	}
	return true
}

func (w *waiting) yield() bool {
	before := time.Since(w.epoch)
	if w.traffic >= bulk {
		w.traffic, w.late, w.sleepyUntil = 0, max(0, w.late-1), 0
	}
	if before < w.sleepyUntil {
		return false
	}
	yield()
	took := time.Since(w.epoch) - before
	// Linux tends to wake a rank on its waker's core, and can leave the two there for a
	// tenth of a second while other cores idle. The coin keeps them from moving together.
	if w.spins > 0 && w.shared && took > sharedYield && rand.IntN(2) == 0 {
		leaveCore()
		took = 0
	}
	if w.shared = took > sharedYield; took < lateYield {
		w.late = max(0, w.late-0.1)
	} else if w.late++; w.late >= lateStreak {
		w.late, w.sleepyUntil = lateStreak-1, before+took+sleepyFor
	}
	return true
}
