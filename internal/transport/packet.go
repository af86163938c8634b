package transport

import "github.com/muster/muster/internal/env"

// packet is an env.Packet, and where its payload lies.
type packet struct {
	env.Packet
	link *link
	// own is a pooled buffer that holds the payload.
	own []byte
	// While the payload lies in a ring, position is where its frame starts.
	rings    *rings
	position uint64
	next     *packet
	released bool
}

func (l *link) newPacket() *packet {
	p := l.network.packets.Get()
	if p.link = l; p.Lease == nil {
		p.Lease = p
	}
	return p
}

// keep moves what there is of the payload to a pooled buffer.
func (p *packet) keep(have []byte) {
	p.own = p.link.network.buffers.Get(int(p.Length))
	copy(p.own, have)
	p.Payload = p.own
}

// Release implements env.Packet's lease.
func (p *packet) Release() {
	p.link.network.traffic += int(p.Length)
	p.link.handler.Released(&p.Packet)
	if p.rings != nil {
		p.released = true
		p.rings.free()
		return
	}
	p.recycle()
}

func (p *packet) recycle() {
	poller := p.link.network.Poller
	if p.own != nil {
		poller.buffers.Put(p.own)
		p.own = nil
	}
	p.Payload, p.Landing, p.released = nil, nil, false
	poller.packets.Put(p)
}
