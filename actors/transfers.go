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
	parked  []cellRef // sends that wait for a grant

	granted int
}

func (p *peerState) reset(window int) {
	p.allowed, p.offered, p.parked, p.granted = 0, false, p.parked[:0], window
}

func (c *collective) transmit(peer int32, f *env.Outgoing) {
	c.worked++
	c.node.system.Root.Send(c.route.remotes[peer], f)
}

func (c *collective) frame(kind messages.Frame_Kind, chunk int) *env.Outgoing {
	f := c.node.frame(c.header)
	f.Kind, f.Chunk = kind, uint32(chunk)
	return f
}

func (c *collective) send(at cellRef) {
	step := &c.route.Steps[at.step]
	peer, kind := &c.peers[step.Peer], messages.Frame_CHUNK
	if at.chunk >= peer.allowed {
		if c.onDevice(at) {
			c.offer(step.Peer)
		}
		if at.chunk >= c.window || peer.offered {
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
	data := c.value(ref, at.chunk)
	if len(data) >= minPull && len(c.node.regions) > 0 && c.offerPull(at, data) {
		return
	}
	f := c.frame(kind, at.chunk)
	if f.Payload = data; ref >= 0 {
		f.Forwarded = c.cell(cellRef{at.chunk, int32(ref)}).packet
	}
	c.dispatch(at, f)
}

func (c *collective) offer(peer int32) {
	if p := &c.peers[peer]; !p.offered {
		p.offered = true
		c.transmit(peer, c.frame(messages.Frame_OFFER, 0))
	}
}

// dispatch gives a Send's frame to its link.
func (c *collective) dispatch(at cellRef, f *env.Outgoing) {
	step := &c.route.Steps[at.step]
	f.Transfer |= uint32(step.Transfer)
	f.Length, f.Owner, f.Step = uint32(len(f.Payload)), c, at.step
	if at.chunk > 0 && c.plan.Rails > 1 {
		f.Rail = at.chunk % c.plan.Channels % c.plan.Rails
	}
	c.sending = f
	if c.transmit(step.Peer, f); c.sending == nil {
		c.returned(f) // Shared memory takes a frame at once.
	} else {
		c.sending, c.inFlight = nil, c.inFlight+1
	}
}

// returned takes a frame that a link is done with.
func (c *collective) returned(f *env.Outgoing) {
	at, outcome, placed := cellRef{int(f.Chunk), f.Step}, f.Outcome, f.Kind == messages.Frame_MAPPED_CHUNK
	if outcome != env.Written && f.Kind == messages.Frame_DEVICE_CHUNK {
		c.node.tell(repaid(loanIn(f.Payload).Number))
	}
	c.node.recycle(f)
	if c.state != running {
		return
	}
	switch peer := c.route.Steps[at.step].Peer; outcome {
	case env.Written:
		if !placed {
			c.delivered(at)
		}
	case env.OverBudget:
		if at.chunk >= c.peers[peer].allowed {
			c.offer(peer)
		}
		c.send(at)
	case env.Dropped:
		c.lost(c.route.ranks[peer])
	}
}

// delivered completes a Send.
func (c *collective) delivered(at cellRef) {
	c.sent += int(c.cell(at).size)
	c.node.Runner.Advance()
	c.cell(at).done = true
	c.complete(at)
}

func (c *collective) grant(peer int32) {
	c.peers[peer].granted = c.opened
	c.transmit(peer, c.frame(messages.Frame_GRANT, c.opened))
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
	peer := c.route.peerOf(int(p.From))
	switch at, fits := c.locate(p); {
	case fits && p.Kind == messages.Frame_MAPPED_CHUNK:
		c.pull(at, messages.PlaceIn(p.Payload))
	case fits:
		cell := c.cell(at)
		cell.packet, cell.done = p, true
		c.received += int(cell.size)
		c.complete(at)
		return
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
		if at, fits := c.locate(p); fits {
			c.cell(at).packet = nil
		}
	}
	p.Release()
}

// locate finds the Receive that a chunk is for.
func (c *collective) locate(p *env.Packet) (at cellRef, fits bool) {
	peer, transfer, chunk := c.route.peerOf(int(p.From)), int(p.Transfer&^lengthsStage), int(p.Chunk)
	if peer < 0 || transfer >= len(c.route.Peers[peer].Receives) || chunk < c.base || chunk >= c.opened {
		return at, false
	}
	at = cellRef{chunk, c.route.Peers[peer].Receives[transfer]}
	cell, size, lent := c.cell(at), p.Length, p.Kind == messages.Frame_DEVICE_CHUNK
	switch p.Kind {
	case messages.Frame_CHUNK, messages.Frame_EAGER_CHUNK:
	case messages.Frame_DEVICE_CHUNK:
		size = loanIn(p.Payload).Size
	case messages.Frame_MAPPED_CHUNK:
		size = messages.PlaceIn(p.Payload).Size
	default:
		return at, false
	}
	return at, !cell.done && size == uint32(cell.size) && lent == c.onDevice(at)
}

// offerLanding has a chunk read straight into dst, if that is where it is going and the place is free.
func (c *collective) offerLanding(p *env.Packet) {
	if c.state != running {
		return
	}
	if at, fits := c.locate(p); fits {
		if p.Landing = c.landing(at); p.Landing != nil {
			c.cell(at).packet = p
		}
	}
}

// landing returns the place in dst that a Receive's value is going to, if it has one and that is free.
func (c *collective) landing(at cellRef) []byte {
	if step := &c.route.Steps[at.step]; step.Landing >= 0 && c.cell(cellRef{at.chunk, step.Landing}).waits == 1 {
		return c.destination(step.Block, at.chunk)
	}
	return nil
}

// awaits reports whether any transfer with a peer is still to come.
func (c *collective) awaits(peer int32) bool {
	unfinished := func(id int32) bool {
		for chunk := c.base; chunk < c.opened; chunk++ {
			if !c.cell(cellRef{chunk, id}).done && c.travels(&c.route.Steps[id], chunk) {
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
