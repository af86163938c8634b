package sim

import (
	"bytes"
	"slices"
	"time"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/fifo"
	"github.com/muster/muster/messages"
)

const (
	writeDelay = 500 * time.Nanosecond
	// socketBuffer is how many bytes can be written to a peer that does not read.
	socketBuffer = 4 << 10
)

// end is an env.Link. A frame is read some time after it is sent, and written to its
// landing some time after that is offered, so a buffer that is given back early shows.
type end struct {
	process, peer *process
	rail          int
	far           *end // nil until connected
	handler       env.LinkHandler

	queue   []*env.Outgoing
	writing bool
	// busyUntil is when the last frame has left, on a described network.
	busyUntil time.Duration

	inbox       fifo.Queue[arrival]
	unread      int // bytes
	lastArrival time.Duration
	// A broken end gets nothing more, though it has yet to close.
	broken, closed bool

	onWrite, onRead func()
}

// arrival is the header of a packet, the whole of it or, with no packet, the end of the link.
type arrival struct {
	at     time.Duration
	packet *packet
	whole  bool
}

// Write takes some frames at once, as shared memory does.
func (e *end) Write(h *messages.Header, payload []byte) bool {
	p := e.process
	if e.closed || e.far == nil || len(e.queue) > 0 || !p.running() || e.full() || p.config.Network != nil || p.oneIn(2) {
		return false
	}
	p.countFrame(e.transmit(h, payload))
	return true
}

func (e *end) transmit(h *messages.Header, payload []byte) *packet {
	packet := &packet{Packet: env.Packet{Header: *h}, to: e.far, data: bytes.Clone(payload)}
	if p := e.process; len(payload) > 0 && p.config.Network == nil && p.oneIn(2) {
		e.post(arrival{packet: packet}, 0)
	}
	e.post(arrival{packet: packet, whole: true}, packet.size())
	return packet
}

func (e *end) Send(f *env.Outgoing) {
	if e.closed {
		e.giveBack(f, env.Dropped)
		return
	}
	e.queue = append(e.queue, f)
	e.flush()
}

func (e *end) giveBack(f *env.Outgoing, outcome env.Outcome) {
	f.Outcome = outcome
	e.handler.Sent(f)
}

func (e *end) flush() {
	if p := e.process; !e.writing && len(e.queue) > 0 && e.far != nil && !e.full() {
		e.writing = true
		p.at(max(p.now+p.delay(writeDelay), e.busyUntil), p, e.onWrite)
	}
}

func (e *end) full() bool {
	return e.far.unread > socketBuffer && (e.peer.pauses > 0 || e.process.cutOff(e.process, e.peer))
}

func (e *end) write() {
	for p := e.process; len(e.queue) > 0 && p.running() && e.busyUntil <= p.now && !e.full(); {
		f := e.queue[0]
		e.queue = slices.Delete(e.queue, 0, 1)
		packet := e.transmit(&f.Header, f.Bytes())
		e.giveBack(f, env.Written)
		p.countFrame(packet)
	}
	e.writing = false
	e.flush()
}

// post has something reach the far end, after all that went before.
func (e *end) post(a arrival, size int) {
	if far := e.far; !far.closed && !far.broken {
		a.at = max(far.lastArrival, e.carry(size))
		far.lastArrival, far.unread = a.at, far.unread+size
		far.inbox.Push(a)
		e.process.at(a.at, e.peer, far.onRead)
	}
}

// read takes what has arrived, and lets the actors run after each.
func (e *end) read() {
	p := e.process
	for e.inbox.Len() > 0 && e.inbox.At(0).at <= p.now && !p.cutOff(e.peer, p) {
		if !p.running() {
			p.handle(e.onRead)
			return
		}
		switch a := e.inbox.Pop(); {
		case a.packet == nil:
			e.Close(errHungUp)
		case a.whole:
			e.receive(a.packet)
		default:
			e.handler.Arriving(&a.packet.Packet)
		}
		if p.running() && !p.oneIn(4) {
			p.executor.Drain()
		}
	}
	e.far.flush()
}

func (e *end) receive(packet *packet) {
	p := e.process
	e.unread -= packet.size()
	if packet.Payload, packet.Lease = packet.data, packet; packet.Landing != nil {
		if p.unfinished == 0 {
			p.violate("a frame landed in a buffer of process %d after its call had returned", p.index)
		}
		packet.Payload = packet.Landing[:copy(packet.Landing, packet.data)]
	}
	p.noteFrame(e.peer, &packet.Header, packet.data)
	p.borrowed++
	p.countFrame(packet)
	e.handler.Received(&packet.Packet)
}

func (e *end) Recall(owner any) {
	e.queue = slices.DeleteFunc(e.queue, func(f *env.Outgoing) bool {
		recalled := f.Owner == owner
		if recalled {
			e.giveBack(f, env.Dropped)
		}
		return recalled
	})
}

func (e *end) Close(cause error) {
	if e.closed {
		return
	}
	queue := e.queue
	e.shut()
	for _, f := range queue {
		e.giveBack(f, env.Dropped)
	}
	if e.handler != nil {
		e.handler.Closed(cause)
	}
}

func (e *end) shut() {
	e.closed, e.queue = true, nil
	e.dropInbox()
	e.process.ends = slices.DeleteFunc(e.process.ends, func(other *end) bool { return other == e })
	if e.far != nil {
		e.post(arrival{}, 0)
	}
}

func (e *end) dropInbox() { e.inbox, e.unread = fifo.Queue[arrival]{}, 0 }

// abandon is the end of a process that has crashed. Between hosts, a reset may overtake what it wrote.
func (e *end) abandon() {
	if p := e.process; e.far != nil && p.member.Host != e.peer.member.Host && p.oneIn(2) {
		e.far.dropInbox()
	}
	e.shut()
}

// breakIn loses what is on its way to this end, which closes a while later.
func (e *end) breakIn(d time.Duration, cause error) {
	e.broken = true
	e.dropInbox()
	e.process.After(d, func() { e.Close(cause) })
}

type packet struct {
	env.Packet
	to       *end
	data     []byte
	released bool
}

func (p *packet) size() int { return messages.HeaderSize + len(p.data) }

// Release spoils the payload, so that any later use gives a wrong result.
func (p *packet) Release() {
	owner := p.to.process
	if p.released {
		owner.violate("process %d released a packet twice", owner.index)
	}
	p.released = true
	owner.borrowed--
	p.to.handler.Released(&p.Packet)
	for i := range p.data {
		p.data[i] ^= 0x5a
	}
}
