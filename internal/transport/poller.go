package transport

import (
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/fifo"
	"github.com/muster/muster/internal/pool"
)

// Poller moves the frames of all links, and waits on them. It implements executor.Links.
type Poller struct {
	// A link that closes gets a new slice, so these may be ranged over meanwhile.
	rings   []*rings
	sockets []*socket
	dirty   fifo.Queue[*link]

	// unannounced is set once any ring has news for its peer.
	unannounced bool
	fence       atomic.Uint32

	packets pool.Of[packet]
	buffers pool.Bytes
	retired retired

	waiting

	fds, sleepFds []unix.PollFd
	// The alarm is a pipe that ends Sleep.
	alarm, trigger *os.File
	alarmFd        int
	armed          atomic.Bool
}

// NewPoller returns a poller with no links.
func NewPoller() (*Poller, error) {
	alarm, trigger, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	trigger.Fd() // Fd takes a file out of Go's poller.
	return &Poller{alarm: alarm, trigger: trigger, alarmFd: int(alarm.Fd()), waiting: waiting{siblings: true, epoch: time.Now()}}, nil
}

// Close frees the poller, once nobody sleeps on it.
func (p *Poller) Close() {
	p.retired.free()
	_ = errors.Join(p.alarm.Close(), p.trigger.Close())
}

func (p *Poller) removeRings(r *rings)   { p.rings = without(p.rings, r) }
func (p *Poller) removeSocket(s *socket) { p.sockets = without(p.sockets, s) }

func without[T comparable](items []T, item T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(other T) bool { return other == item })
}

// Poll implements executor.Links.
func (p *Poller) Poll() (moved bool) {
	for _, r := range p.rings {
		moved = !r.isQuiet() && r.poll() || moved
	}
	sockets := p.sockets
	if len(sockets) == 0 {
		return moved
	}
	// With one socket, trying it costs no more than asking whether to. But crypto/tls allocates for each try.
	_, secure := sockets[0].stream.(*encrypted)
	ask := len(sockets) > 1 || secure
	if ask {
		p.fds = p.appendSockets(p.fds[:0])
		pollNow(p.fds)
	}
	for i, s := range sockets {
		if s.blocked && (!ask || p.fds[i].Revents&^unix.POLLIN != 0) {
			moved = s.write() || moved
		}
		if !ask || s.more || p.fds[i].Revents&^unix.POLLOUT != 0 {
			moved = s.read() || moved
		}
	}
	return moved
}

func (p *Poller) appendSockets(fds []unix.PollFd) []unix.PollFd {
	for _, s := range p.sockets {
		fds = append(fds, s.pollFd())
	}
	return fds
}

func (p *Poller) appendDoorbells(fds []unix.PollFd) []unix.PollFd {
	for _, r := range p.rings {
		fds = append(fds, unix.PollFd{Fd: int32(r.doorbell), Events: unix.POLLIN})
	}
	return fds
}

// Flush implements executor.Links.
func (p *Poller) Flush() {
	for p.dirty.Len() > 0 {
		l := p.dirty.Pop()
		if l.dirty = false; !l.closed {
			l.carrier.flush()
		}
	}
	if p.unannounced {
		p.unannounced = false
		p.fence.Add(1) // One for all rings, so that their cache misses overlap.
		for _, r := range p.rings {
			if r.wrote || r.released {
				r.announce()
			}
		}
	}
}

// Backlogged implements executor.Links.
func (p *Poller) Backlogged() bool {
	return len(p.sockets) > 0 && slices.ContainsFunc(p.sockets, func(s *socket) bool { return s.blocked })
}

// Check implements executor.Links. It finds peers in shared memory that have exited.
func (p *Poller) Check() {
	p.fds = p.appendDoorbells(p.fds[:0])
	if len(p.fds) == 0 || !pollNow(p.fds) {
		return
	}
	for i, r := range p.rings {
		if p.fds[i].Revents != 0 {
			r.answerDoorbell()
		}
	}
}

// Arm implements executor.Links.
func (p *Poller) Arm() bool {
	p.setAsleep(1)
	// A peer that wrote before it could see the flag has not rung.
	if p.Poll() {
		p.setAsleep(0)
		return false
	}
	p.sleepFds = append(p.sleepFds[:0], unix.PollFd{Fd: int32(p.alarmFd), Events: unix.POLLIN})
	p.sleepFds = p.appendSockets(p.appendDoorbells(p.sleepFds))
	p.armed.Store(true)
	return true
}

// Disarm implements executor.Links.
func (p *Poller) Disarm() {
	p.armed.Store(false)
	p.setAsleep(0)
	p.Check()
}

func (p *Poller) setAsleep(flag uint32) {
	for _, r := range p.rings {
		r.mine.asleep.Store(flag)
	}
}

// Sleep implements executor.Links.
func (p *Poller) Sleep(limit time.Duration) {
	n, _ := unix.Poll(p.sleepFds, int((limit+time.Millisecond-1)/time.Millisecond)) // An early end is harmless.
	if n > 0 && p.sleepFds[0].Revents != 0 {
		var rung [64]byte
		_, _ = unix.Read(p.alarmFd, rung[:])
	}
}

// Wake implements executor.Links.
func (p *Poller) Wake() {
	if p.armed.Load() && p.armed.Swap(false) {
		_, _ = p.trigger.Write([]byte{0})
	}
}
