package actors

import (
	"errors"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

const (
	// A rank holds at most eagerTotal bytes that it has not asked for, and eagerMost from one peer.
	eagerTotal, eagerMost = 16 << 20, 2 << 20
	// eagerOverhead is charged on top of each payload, so that empty frames are bounded too.
	eagerOverhead = 512
)

var errLeft = errors.New("left the group")

// link is the actor in front of one env.Link. It keeps the budget for chunks that go
// unasked, and sorts what comes in. It lives from first use until the link closes,
// which is for good: nothing is replayed, and the peer is lost to this view.
type link struct {
	node *node
	peer *peer
	pid  *actor.PID
	conn env.Link

	budget int // what this side may still send unasked
	owed   int // what the peer has spent, and this side has freed
	// creditAt is how much may be owed before it gets a frame of its own.
	creditAt       int
	leaving, ended bool
}

// Messages to a link, besides *env.Outgoing.
type (
	farewell     struct{}
	hangUp       struct{ cause error }
	returnCredit struct{}
	// recall takes back the queued frames of a collective.
	recall collective
)

// arriving is a packet whose payload is still on its way.
type arriving env.Packet

func (n *node) spawnLink(p *peer) *link {
	budget := min(eagerMost, eagerTotal/n.Size)
	p.link = &link{node: n, peer: p, budget: budget, creditAt: budget / 4}
	p.link.pid = n.ctx.SpawnPrefix(n.props(p.link), "link")
	n.links++
	return p.link
}

func (n *node) openLink(p *peer) {
	l := n.spawnLink(p)
	l.conn = n.Network.Open(p.Member, 0, l)
}

func (n *node) acceptLink(from string, _ int, conn env.Link) env.LinkHandler {
	p := n.peer(&messages.Member{Id: from})
	if p.gone != nil || n.stopped {
		return nil
	}
	l := n.spawnLink(p)
	l.conn = conn
	if n.groupsClosed() {
		n.send(l.pid, farewell{})
	}
	return l
}

func (l *link) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *env.Outgoing:
		l.transmit(m)
	case returnCredit:
		if l.owed >= l.creditAt {
			l.transmit(l.node.frame(messages.Header{Kind: messages.Frame_CREDIT}))
		}
	case *recall:
		l.conn.Recall((*collective)(m))
	case farewell:
		l.sayFarewell()
	case hangUp:
		l.conn.Close(m.cause)
	case faulted:
		l.conn.Close(m.cause)
	}
}

func eagerCost(h *messages.Header) int {
	if h.Kind != messages.Frame_EAGER_CHUNK {
		return 0
	}
	return int(h.Length) + eagerOverhead
}

func (l *link) transmit(f *env.Outgoing) {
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

func (l *link) sayFarewell() {
	if l.leaving {
		return
	}
	l.leaving = true
	if world := l.node.world; world != nil {
		if f := world.lastReports(); f != nil {
			l.transmit(f)
		}
	}
	l.transmit(l.node.controlFrame(&messages.Control{Body: &messages.Control_Leave{Leave: &messages.Leave{}}}, 0))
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
func (l *link) Released(p *env.Packet) { l.owe(eagerCost(&p.Header)) }

func (l *link) owe(credit int) {
	l.owed += credit
	if l.owed >= l.creditAt && l.owed-credit < l.creditAt && !l.ended {
		l.node.send(l.pid, returnCredit{})
	}
}

// Arriving implements env.LinkHandler.
func (l *link) Arriving(p *env.Packet) {
	if p.Kind == messages.Frame_CHUNK || p.Kind == messages.Frame_EAGER_CHUNK {
		l.node.route(p.To, (*arriving)(p))
	}
}

// Received implements env.LinkHandler.
func (l *link) Received(p *env.Packet) {
	l.budget += int(p.Credit)
	switch p.Kind {
	case messages.Frame_CREDIT:
		p.Release()
	case messages.Frame_CONTROL:
		l.control(p)
		p.Release()
	default:
		l.node.route(p.To, p)
	}
}

func (l *link) control(p *env.Packet) {
	var control messages.Control
	if err := proto.Unmarshal(p.Payload, &control); err != nil {
		l.node.send(l.pid, hangUp{fmt.Errorf("sent a damaged message: %w", err)})
		return
	}
	switch body := control.Body.(type) {
	case *messages.Control_Formation:
		l.node.send(l.node.membership, formationStep{l.peer, body.Formation})
	case *messages.Control_Reports:
		l.node.route(p.To, reportsFrom{int(p.From), body.Reports})
	case *messages.Control_Leave:
		l.peer.markGone(errLeft)
		l.node.send(l.pid, hangUp{errLeft})
	}
}

// Closed implements env.LinkHandler.
func (l *link) Closed(cause error) {
	l.ended, l.peer.link = true, nil
	l.peer.markGone(cause)
	l.node.tell(linkClosed{l.peer})
	l.node.system.Root.Poison(l.pid)
}
