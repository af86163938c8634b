package actors

import (
	"strconv"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

// peer is another member, or this one.
type peer struct {
	*messages.Member
	link *link // nil until needed, and again once closed
	// gone says why the member can no longer be reached.
	gone      error
	announced bool
}

// peer returns the record of a member. One that has dialed in is known by its id alone at first.
func (n *node) peer(m *messages.Member) *peer {
	p := n.peers[m.Id]
	if p == nil {
		p = &peer{Member: m}
		n.peers[m.Id], n.peerList = p, append(n.peerList, p)
	} else if m.Address != "" {
		p.Member = m
	}
	return p
}

func (p *peer) markGone(cause error) {
	if p.gone == nil {
		p.gone = cause
	}
}

// actor returns the PID of one of the member's actors, by the number that frames carry.
func (p *peer) actor(id uint32) *actor.PID {
	return actor.NewPID(p.Id, strconv.FormatUint(uint64(id), 10))
}

// resolve is the node's actor.AddressResolver. A PID's address is a member's id.
func (n *node) resolve(pid *actor.PID) (actor.Process, bool) {
	id, err := strconv.ParseUint(pid.Id, 10, 32)
	p := n.peers[pid.Address]
	return &remote{n, p, uint32(id)}, p != nil && err == nil
}

// remote stands for an actor of another member. It takes frames, and nothing else crosses a link.
type remote struct {
	node *node
	peer *peer
	id   uint32
}

// connect opens the link ahead of any frame, so that the peer's death is noticed.
type connect struct{}

func (r *remote) SendUserMessage(_ *actor.PID, message any) {
	if r.peer.link == nil && r.peer.gone == nil && !r.node.groupsClosed() {
		r.node.openLink(r.peer)
	}
	f, isFrame := message.(*env.Outgoing)
	if isFrame {
		f.To = r.id
	}
	if r.peer.link != nil {
		r.node.system.Root.Send(r.peer.link.pid, message)
	} else if isFrame {
		f.Outcome = env.Dropped
		r.node.returnFrame(f)
	}
}

// Supervision stays within a rank.
func (*remote) SendSystemMessage(*actor.PID, any) {}
func (*remote) Stop(*actor.PID)                   {}

// returnFrame gives a frame back to the collective that sent it, if one did.
func (n *node) returnFrame(f *env.Outgoing) {
	if owner, ok := f.Owner.(*collective); ok {
		n.system.Root.Send(owner.pid, f)
	} else {
		n.recycle(f)
	}
}

func (n *node) recycle(f *env.Outgoing) {
	f.Payload, f.Forwarded, f.Owner = nil, nil, nil
	n.frames.Put(f)
}

func (n *node) frame(h messages.Header) *env.Outgoing {
	f := n.frames.Get()
	f.Header = h
	return f
}

func (n *node) controlFrame(control *messages.Control, fromRank int) *env.Outgoing {
	payload, err := proto.Marshal(control)
	if err != nil {
		panic(err) // Only invalid UTF-8 fails, and all text from outside is quoted.
	}
	f := n.frame(messages.Header{Kind: messages.Frame_CONTROL, From: uint32(fromRank), Length: uint32(len(payload))})
	f.Payload = payload
	return f
}
