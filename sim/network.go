package sim

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

const (
	dialDelay            = 100 * time.Microsecond
	writeDelay           = 500 * time.Nanosecond
	hostDelay, wireDelay = time.Microsecond, 20 * time.Microsecond
)

var errHungUp = errors.New("exited, or closed its link")

// network is a rank's env.Network.
type network struct{ *rank }

type wireKey struct{ low, high, rail int }

// wire is both ends of a link.
type wire [2]end

// end is an env.Link. A frame is read some time after it is sent, and written to its
// landing some time after that is offered, so a buffer that is given back early shows.
type end struct {
	rank    *rank
	far     *end
	key     wireKey
	handler env.LinkHandler

	queue        []*env.Outgoing
	connected    time.Duration
	writing      bool
	lastDelivery time.Duration
	closed       bool
}

func (n network) Listen(accept func(string, int, env.Link) env.LinkHandler) { n.accept = accept }

func (network) ShareCores(int, int) {}

func (n network) Open(to *messages.Member, rail int, h env.LinkHandler) env.Link {
	index, _ := strconv.Atoi(to.Id)
	key := wireKey{min(n.index, index), max(n.index, index), rail}
	w := n.wires[key]
	if w == nil {
		w = n.newWire(key)
	}
	e := &w[0]
	if e.rank != n.rank {
		e = e.far
	}
	e.handler = h
	return e
}

func (s *simulation) newWire(key wireKey) *wire {
	w, connected := new(wire), s.now+s.delay(dialDelay)
	for i, index := range []int{key.low, key.high} {
		w[i] = end{rank: s.ranks[index], far: &w[1-i], key: key, connected: connected, lastDelivery: connected}
		s.at(connected, w[i].rank, w[i].answer)
	}
	s.wires[key] = w
	s.result.Links++
	return w
}

func (e *end) answer() {
	if e.handler == nil && !e.rank.ended {
		e.handler = e.rank.accept(e.far.rank.member.Id, e.key.rail, e)
	}
	if e.handler == nil {
		e.Close(nil)
	}
}

func (e *end) Send(f *env.Outgoing) {
	if e.closed {
		e.giveBack(f, env.Dropped)
		return
	}
	e.queue = append(e.queue, f)
	if !e.writing {
		e.writing = true
		e.rank.at(max(e.rank.now, e.connected)+e.rank.delay(writeDelay), e.rank, e.write)
	}
}

func (e *end) giveBack(f *env.Outgoing, outcome env.Outcome) {
	f.Outcome = outcome
	e.handler.Sent(f)
}

func (e *end) write() {
	queue := e.queue
	e.queue, e.writing = nil, false
	for _, f := range queue {
		e.transmit(&packet{Packet: env.Packet{Header: f.Header}, to: e.far}, bytes.Clone(f.Bytes()))
		e.giveBack(f, env.Written)
	}
}

// next has the far end do something, after all that went before.
func (e *end) next(do func()) {
	typical := wireDelay
	if e.rank.member.Host == e.far.rank.member.Host {
		typical = hostDelay
	}
	e.lastDelivery = max(e.lastDelivery, e.rank.now+e.rank.delay(typical))
	e.rank.at(e.lastDelivery, e.far.rank, func() {
		if !e.far.closed {
			do()
		}
	})
}

func (e *end) transmit(p *packet, payload []byte) {
	p.Lease = p
	if len(payload) > 0 && e.rank.random.IntN(2) == 0 {
		e.next(func() { e.far.handler.Arriving(&p.Packet) })
	}
	e.next(func() {
		if p.Payload = payload; p.Landing != nil {
			p.Payload, p.landed = p.Landing[:copy(p.Landing, payload)], true
		}
		e.far.rank.noteFrame(e.rank, &p.Header, payload)
		e.rank.borrowed++
		e.far.handler.Received(&p.Packet)
	})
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
	e.closed = true
	delete(e.rank.wires, e.key)
	for _, f := range e.queue {
		e.giveBack(f, env.Dropped)
	}
	e.queue = nil
	if e.handler != nil {
		e.handler.Closed(cause)
	}
	e.next(func() { e.far.Close(errHungUp) })
}

type packet struct {
	env.Packet
	to               *end
	landed, released bool
}

// Release spoils the payload, so that any later use gives a wrong result.
func (p *packet) Release() {
	if p.released {
		panic("sim: a packet was released twice")
	}
	p.released = true
	p.to.rank.borrowed--
	p.to.handler.Released(&p.Packet)
	if !p.landed {
		for i := range p.Payload {
			p.Payload[i] ^= 0x5a
		}
	}
}
