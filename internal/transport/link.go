package transport

import (
	"errors"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/fifo"
	"github.com/muster/muster/messages"
)

var errHungUp = errors.New("exited, or closed its link")

// carrier is a connection that moves a link's frames.
type carrier interface {
	// start puts the carrier to work for a link, on the executor.
	start(*link)
	// queued says that the link has a new frame.
	queued()
	// flush writes as much of the link's queue as fits.
	flush()
	// recall takes the head of the queue into the carrier's own memory if it is
	// half written, and reports whether it was.
	recall() bool
	close()
}

// link is the queue of frames for one peer, from before it is connected until it closes.
type link struct {
	network *Network
	key     linkKey
	handler env.LinkHandler
	carrier carrier // nil until connected
	rings   *rings  // the carrier, while that is open shared memory
	queue   fifo.Queue[*env.Outgoing]

	dirty, closed bool
}

// Write implements env.Link. A socket does better to gather frames.
func (l *link) Write(h *messages.Header, payload []byte) bool {
	return l.rings != nil && l.queue.Len() == 0 && h.Length <= l.rings.maxPayload && l.rings.write(h, payload)
}

// Send implements env.Link.
func (l *link) Send(f *env.Outgoing) {
	if l.closed {
		l.giveBack(f, env.Dropped)
		return
	}
	l.queue.Push(f)
	if l.carrier != nil {
		l.carrier.queued()
	}
}

func (l *link) giveBack(f *env.Outgoing, outcome env.Outcome) {
	f.Outcome = outcome
	l.handler.Sent(f)
}

// markDirty has the carrier flushed when the actors are next idle.
func (l *link) markDirty() {
	if !l.dirty {
		l.dirty = true
		l.network.dirty.Push(l)
	}
}

// Recall implements env.Link.
func (l *link) Recall(owner any) {
	if l.queue.Len() > 0 && (*l.queue.At(0)).Owner == owner && l.carrier != nil && l.carrier.recall() {
		l.giveBack(l.queue.Pop(), env.Written)
	}
	for range l.queue.Len() {
		if f := l.queue.Pop(); f.Owner == owner {
			l.giveBack(f, env.Dropped)
		} else {
			l.queue.Push(f)
		}
	}
}

// Close implements env.Link.
func (l *link) Close(cause error) {
	if l.closed {
		return
	}
	l.forget()
	if l.carrier != nil {
		l.carrier.close()
	}
	for l.queue.Len() > 0 {
		l.giveBack(l.queue.Pop(), env.Dropped)
	}
	l.handler.Closed(cause)
}

func (l *link) forget() {
	l.closed = true
	delete(l.network.links, l.key)
	l.network.unclaim(l.key)
}
