package actors

import (
	"fmt"
	"slices"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

// Flow control is per call, so that one stalled call blocks no other. A chunk of the
// first window goes at once if the link's budget covers it. Every other chunk waits for
// the receiver's grant, which follows the receiver's window. A sender that is out of
// budget makes an offer, which the receiver grants as soon as it is in the call.

// peerState is the flow of one job to and from one peer.
type peerState struct {
	allowed int // chunks below this may be sent
	offered bool
	parked  []*cell // sends that wait for a grant

	granted int
}

func (p *peerState) reset(window int) {
	p.allowed, p.offered, p.parked, p.granted = 0, false, p.parked[:0], window
}

// address readies the header of the next frame, which is for a peer.
func (c *collective) address(peer int32, kind messages.Frame_Kind, chunk int, transfer int32, length int) *messages.Header {
	h := &c.header
	h.To, h.Kind, h.Chunk, h.Transfer, h.Length = c.route.ids[peer], kind, uint32(chunk), c.stage|uint32(transfer), uint32(length)
	c.worked++
	return h
}

// write reports whether a peer's link has taken a frame at once, as shared memory does while it has room.
// That is what a send to the peer's PID would come down to.
func (c *collective) write(peer int32, h *messages.Header, payload []byte) bool {
	l := c.route.members[peer].linkOn(0)
	return l != nil && l.write(h, payload)
}

// notify sends a frame that has no payload.
func (c *collective) notify(peer int32, kind messages.Frame_Kind, chunk int, transfer int32) {
	if h := c.address(peer, kind, chunk, transfer, 0); !c.write(peer, h, nil) {
		c.node.send(c.route.remotes[peer], c.node.frame(*h))
	}
}

func (c *collective) send(at *cell) {
	step, chunk := at.step, at.lane.chunk
	peer, kind := &c.peers[step.Peer], messages.Frame_CHUNK
	if chunk >= peer.allowed {
		if c.onDevice(at) {
			c.offer(step.Peer)
		}
		if chunk >= c.window || peer.offered {
			peer.parked = append(peer.parked, at)
			return
		}
		kind = messages.Frame_EAGER_CHUNK
	}
	if c.onDevice(at) {
		c.lend(at)
		return
	}
	ref := step.Operands[0]
	data := c.value(at, ref)
	if len(data) >= minPull && c.offerPull(at, data) {
		return
	}
	if h := c.address(step.Peer, kind, chunk, step.Transfer, len(data)); c.write(step.Peer, h, data) {
		c.delivered(at)
		return
	}
	f := c.node.frame(c.header)
	if f.Payload = data; ref >= 0 {
		f.Forwarded = at.lane.cells[ref].packet
	}
	c.queue(at, f)
}

func (c *collective) offer(peer int32) {
	if p := &c.peers[peer]; !p.offered {
		p.offered = true
		c.notify(peer, messages.Frame_OFFER, 0, 0)
	}
}

// refer sends, for a Send, a short payload that says where its chunk lies.
func (c *collective) refer(at *cell, kind messages.Frame_Kind, payload func(room []byte) []byte) {
	f := c.node.frame(messages.Header{})
	f.Payload = payload(f.Room[:0])
	f.Header = *c.address(at.step.Peer, kind, at.lane.chunk, at.step.Transfer, len(f.Payload))
	c.queue(at, f)
}

// queue gives a Send's frame to its link, which will give it back.
func (c *collective) queue(at *cell, f *env.Outgoing) {
	f.Owner, f.Step = c, at.id
	if c.plan.Rails > 1 {
		f.Rail = at.lane.chunk % c.plan.Channels % c.plan.Rails
	}
	c.inFlight++
	c.node.system.Root.Send(c.route.remotes[at.step.Peer], f)
}

// returned takes a frame that a link is done with.
func (c *collective) returned(f *env.Outgoing) {
	chunk, step, outcome, placed := int(f.Chunk), f.Step, f.Outcome, f.Kind == messages.Frame_MAPPED_CHUNK
	if outcome != env.Written && f.Kind == messages.Frame_DEVICE_CHUNK {
		c.node.tell(repaid(loanIn(f.Payload).Number))
	}
	c.node.recycle(f)
	if c.state != running {
		return
	}
	switch at := c.cell(chunk, step); outcome {
	case env.Written:
		if !placed {
			c.delivered(at)
		}
	case env.OverBudget:
		if chunk >= c.peers[at.step.Peer].allowed {
			c.offer(at.step.Peer)
		}
		c.send(at)
	case env.Dropped:
		c.lost(c.route.ranks[at.step.Peer])
	}
}

// delivered completes a Send.
func (c *collective) delivered(at *cell) {
	c.sent += int(at.size)
	at.done = true
	c.complete(at)
}

func (c *collective) grant(peer int32) {
	c.peers[peer].granted = c.opened
	c.notify(peer, messages.Frame_GRANT, c.opened, 0)
}

// grantWindow lets peers follow the window, half of it at a time.
func (c *collective) grantWindow() {
	for i := range c.peers {
		p := &c.peers[i]
		if p.granted < c.expected[i] && (c.opened-p.granted >= c.window/2 || c.opened >= c.expected[i]) {
			c.grant(int32(i))
		}
	}
}

func (c *collective) cleared(peer *peerState, limit int) {
	peer.allowed = max(peer.allowed, limit)
	parked := peer.parked
	peer.parked = peer.parked[:0]
	for _, at := range parked {
		c.send(at)
	}
}

func (c *collective) receive(p *env.Packet) {
	if c.state != running {
		c.discard(p)
		return
	}
	c.node.Runner.Advance()
	at := c.locate(p)
	if at != nil && p.Kind != messages.Frame_MAPPED_CHUNK {
		at.packet, at.done = p, true
		c.received += int(at.size)
		c.complete(at)
		return
	}
	switch peer := c.route.peerOf(int(p.From)); {
	case at != nil:
		c.pull(at, messages.PlaceIn(p.Payload))
	case peer >= 0 && p.Kind == messages.Frame_GRANT:
		c.cleared(&c.peers[peer], int(p.Chunk))
	case peer >= 0 && p.Kind == messages.Frame_PULLED && c.takePulled(peer, p):
	case peer >= 0 && p.Kind == messages.Frame_OFFER:
		c.grant(peer)
	default:
		c.giveUp(aborted(fmt.Errorf("rank %d sent a frame that does not fit the call", p.From)))
	}
	c.discard(p)
}

// discard releases a packet, and forgets it if it had been given a landing.
func (c *collective) discard(p *env.Packet) {
	if p.Landing != nil && c.state != idle {
		if at := c.locate(p); at != nil {
			at.packet = nil
		}
	}
	p.Release()
}

// locate returns the Receive that a chunk is for, or nil.
func (c *collective) locate(p *env.Packet) *cell {
	peer, transfer, chunk := c.route.peerOf(int(p.From)), int(p.Transfer&^lengthsStage), int(p.Chunk)
	if peer < 0 || chunk < c.base || chunk >= c.opened {
		return nil
	}
	receives := c.route.Peers[peer].Receives
	if transfer >= len(receives) {
		return nil
	}
	at, size := c.cell(chunk, receives[transfer]), p.Length
	switch p.Kind {
	case messages.Frame_CHUNK, messages.Frame_EAGER_CHUNK:
	case messages.Frame_DEVICE_CHUNK:
		size = loanIn(p.Payload).Size
	case messages.Frame_MAPPED_CHUNK:
		size = messages.PlaceIn(p.Payload).Size
	default:
		return nil
	}
	if at.done || size != uint32(at.size) || (p.Kind == messages.Frame_DEVICE_CHUNK) != c.onDevice(at) {
		return nil
	}
	return at
}

// offerLanding has a chunk read straight into dst, if that is where it is going and the place is free.
func (c *collective) offerLanding(p *env.Packet) {
	if c.state != running {
		return
	}
	if at := c.locate(p); at != nil {
		if p.Landing = c.landing(at); p.Landing != nil {
			at.packet = p
		}
	}
}

// landing returns the place in dst that a Receive's value is going to, if it has one and that is free.
func (c *collective) landing(at *cell) []byte {
	if id := at.step.Landing; id >= 0 && at.lane.cells[id].waits == 1 {
		return c.destination(at)
	}
	return nil
}

// awaits reports whether any transfer with a peer is still to come.
func (c *collective) awaits(peer int32) bool {
	unfinished := func(id int32) bool {
		for chunk := c.base; chunk < c.opened; chunk++ {
			if !c.cell(chunk, id).done && c.travels(&c.route.Steps[id], chunk) {
				return true
			}
		}
		return c.travels(&c.route.Steps[id], c.opened)
	}
	return slices.ContainsFunc(c.route.Peers[peer].Receives, unfinished) || slices.ContainsFunc(c.route.Peers[peer].Sends, unfinished)
}

func (c *collective) awaitedRanks() (ranks []int) {
	if c == nil || c.state != running {
		return nil
	}
	for peer, rank := range c.route.ranks {
		if c.awaits(int32(peer)) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

func (c *collective) checkLoss(rank int) {
	if c.state != running {
		return
	}
	if peer := c.route.peerOf(rank); peer >= 0 && c.awaits(peer) {
		c.lost(rank)
	}
}

func (c *collective) lost(rank int) {
	c.giveUp(&messages.Failure{Cause: messages.Failure_PEER_LOST, Ranks: []int32{int32(rank)}})
}
