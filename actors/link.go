package actors

import (
	"errors"
	"fmt"
	"slices"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

const (
	// A rank holds at most eagerTotal bytes that it has not asked for, and eagerMost from one peer.
	eagerTotal, eagerMost = 16 << 20, 2 << 20
	// eagerOverhead is charged on top of each payload, so that empty frames are bounded too.
	eagerOverhead = 512
	// A control message travels in pieces that fit any ring, and may be as long as the store needs.
	controlPiece, maxControl = 256 << 10, 80 << 20
)

var errLeft = errors.New("left the group")

// link is the actor in front of one env.Link. It keeps the budget for chunks that go
// unasked, and sorts what comes in. It lives from first use until the link closes.
// Nothing is replayed, so the peer is then lost to this view, though not to the next.
type link struct {
	node *node
	peer *peer
	rail int
	pid  *actor.PID
	conn env.Link

	pieces []byte // of a control message
	// offered says of this member's regions whether the peer has mapped them. mapped has the peer's.
	offered map[uint64]bool
	mapped  map[uint64]*mapping

	budget int // what this side may still send unasked
	owed   int // what the peer has spent, and this side has freed
	// creditAt is how much may be owed before it gets a frame of its own.
	creditAt int
	// parting is set once the peer has said that it leaves.
	parting, ended bool
	// doomed is set once the peer has been given up, and forgiven if that was in an earlier view.
	doomed, forgiven bool
}

// Messages to a link.
type (
	// farewell has the link say Leave, as do so many rails in all.
	farewell     struct{ rails int }
	hangUp       struct{ cause error }
	returnCredit struct{}
	// recall takes back the queued frames of a collective.
	recall collective
)

// arriving is a packet whose payload is still on its way.
type arriving env.Packet

func (n *node) spawnLink(p *peer, rail int) *link {
	budget := min(eagerMost, eagerTotal/n.Size)
	if rail > 0 {
		budget = min(eagerMost, eagerTotal/n.Size/rail/2) // So that all rails together stay near the total.
	}
	l := &link{node: n, peer: p, rail: rail, budget: budget, creditAt: max(1, budget/4)}
	l.pid = n.ctx.SpawnPrefix(n.props(l), "link")
	p.links = append(p.links, l)
	n.links++
	return l
}

// linkTo returns the link on a rail, opening it if it may. Shared memory needs no more than one.
func (n *node) linkTo(p *peer, rail int) *link {
	if rail > 0 && n.sharesMemory(p) {
		rail = 0
	}
	if l := p.linkOn(rail); l != nil {
		return l
	}
	if p.left || n.parting {
		return nil
	}
	if known := n.peer(p.Member); known != p { // The record was dropped while a message still held it.
		return n.linkTo(known, rail)
	}
	l := n.spawnLink(p, rail)
	l.conn = n.Network.Open(p.Member, rail, l)
	return l
}

func (n *node) acceptLink(from string, rail int, conn env.Link) env.LinkHandler {
	p := n.peer(&messages.Member{Id: from})
	if p.left && p.announced || n.stopped || rail < 0 || rail >= algorithms.MaxChannels {
		return nil
	}
	l := n.spawnLink(p, rail)
	l.conn = conn
	if n.parting {
		n.send(l.pid, farewell{})
	}
	return l
}

func (l *link) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case returnCredit:
		if l.owed >= l.creditAt {
			l.transmit(l.node.frame(messages.Header{Kind: messages.Frame_CREDIT}))
		}
	case *recall:
		l.conn.Recall((*collective)(m))
	case farewell:
		leave := &messages.Leave{Rails: uint32(m.rails), Will: l.node.will}
		l.transmit(l.node.controlFrame(&messages.Control{Body: &messages.Control_Leave{Leave: leave}}, 0))
	case regionNews:
		l.hear(m)
	case hangUp:
		l.conn.Close(m.cause)
	case faulted:
		l.conn.Close(m.cause)
	}
}

func (l *link) hangUp(cause error) {
	if !l.ended {
		l.node.send(l.pid, hangUp{cause})
	}
}

func eagerCost(h *messages.Header) int {
	if h.Kind != messages.Frame_EAGER_CHUNK {
		return 0
	}
	return int(h.Length) + eagerOverhead
}

// write is transmit for a frame that the link may take at once, and reports whether it did.
func (l *link) write(h *messages.Header, payload []byte) bool {
	cost := eagerCost(h)
	if h.Credit = uint32(l.owed); cost > l.budget || !l.conn.Write(h, payload) {
		return false
	}
	l.budget, l.owed = l.budget-cost, 0
	return true
}

func (l *link) transmit(f *env.Outgoing) {
	for f.Kind == messages.Frame_CONTROL && f.Length > controlPiece {
		piece := l.node.frame(f.Header)
		piece.Payload, piece.Length, piece.Chunk = f.Payload[:controlPiece], controlPiece, (f.Length-1)/controlPiece
		f.Payload, f.Length = f.Payload[controlPiece:], f.Length-controlPiece
		l.conn.Send(piece)
	}
	cost := eagerCost(&f.Header)
	if cost > l.budget {
		f.Outcome = env.OverBudget
		l.node.returnFrame(f)
		return
	}
	l.budget -= cost
	f.Credit, l.owed = uint32(l.owed), 0
	l.conn.Send(f)
}

// Sent implements env.LinkHandler.
func (l *link) Sent(f *env.Outgoing) {
	if f.Outcome == env.Dropped {
		l.budget += eagerCost(&f.Header)
		l.owe(int(f.Credit))
	}
	l.node.returnFrame(f)
}

// Released implements env.LinkHandler.
func (l *link) Released(p *env.Packet) {
	if l.owe(eagerCost(&p.Header)); p.Kind == messages.Frame_DEVICE_CHUNK {
		l.node.tell(repay{l.peer, loanIn(p.Payload).Number})
	}
}

func (l *link) owe(credit int) {
	l.owed += credit
	if l.owed >= l.creditAt && l.owed-credit < l.creditAt && !l.ended {
		l.node.send(l.pid, returnCredit{})
	}
}

// Arriving implements env.LinkHandler.
func (l *link) Arriving(p *env.Packet) {
	if p.Kind == messages.Frame_CHUNK || p.Kind == messages.Frame_EAGER_CHUNK {
		l.node.routePacket(p, (*arriving)(p))
	}
}

// Received implements env.LinkHandler.
func (l *link) Received(p *env.Packet) {
	l.budget, l.peer.reached = l.budget+int(p.Credit), true
	switch p.Kind {
	case messages.Frame_CREDIT:
		p.Release()
	case messages.Frame_CONTROL:
		l.control(p)
		p.Release()
	default:
		l.node.routePacket(p, p)
	}
}

func (l *link) control(p *env.Packet) {
	whole := p.Payload
	if p.Chunk > 0 || l.pieces != nil {
		if len(l.pieces) > maxControl {
			l.hangUp(errors.New("sent a message over the limit"))
			return
		}
		if l.pieces = append(l.pieces, p.Payload...); p.Chunk > 0 {
			return
		}
		whole, l.pieces = l.pieces, nil
	}
	var control messages.Control
	if err := proto.Unmarshal(whole, &control); err != nil {
		l.hangUp(fmt.Errorf("sent a damaged message: %w", err))
		return
	}
	switch body := control.Body.(type) {
	case *messages.Control_Formation:
		l.node.send(l.node.membership, formationStep{l.peer, body.Formation})
	case *messages.Control_Change:
		l.node.send(l.node.membership, changeStep{l.peer, body.Change})
	case *messages.Control_Reports:
		l.node.route(p.To, reportsFrom{l.peer, int(p.From), body.Reports})
	case *messages.Control_Repaid:
		l.node.tell(repaid(body.Repaid))
	case *messages.Control_Region:
		l.node.send(l.pid, regionNews{body.Region})
	case *messages.Control_Store:
		l.node.forward(storeFrom{l.peer, body.Store})
	case *messages.Control_Status:
		l.node.forward(statusFrom{l.peer, body.Status})
	case *messages.Control_Leave:
		l.parting = true
		l.peer.part(int(body.Leave.Rails))
		l.node.send(l.node.membership, departure{l.peer.Id, body.Leave.Will})
		l.node.forgetLender(l.peer, func() { l.hangUp(errLeft) })
	}
}

// Closed implements env.LinkHandler.
func (l *link) Closed(cause error) {
	l.ended = true
	l.dropMappings()
	l.peer.links = slices.DeleteFunc(l.peer.links, func(other *link) bool { return other == l })
	if !l.forgiven {
		l.peer.markGone(cause)
	}
	l.node.tell(linkClosed{l, cause, slices.Clone(l.peer.links)})
	l.node.system.Root.Poison(l.pid)
}
