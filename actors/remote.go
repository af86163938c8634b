package actors

import (
	"strconv"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

// resolve is the node's actor.AddressResolver. A PID's address is a member's id.
func (n *node) resolve(pid *actor.PID) (actor.Process, bool) {
	id, err := strconv.ParseUint(pid.Id, 10, 32)
	p := n.peers[pid.Address]
	return &remote{n, p, uint32(id)}, p != nil && err == nil
}

// remote stands for an actor of another member. Its link is its mailbox: only frames
// cross that, and other messages stop at the link's actor.
type remote struct {
	node *node
	peer *peer
	id   uint32
}

// connect opens the first rail ahead of any frame, so that the peer's death is noticed.
type connect struct{}

func (r *remote) SendUserMessage(_ *actor.PID, message any) {
	switch m := message.(type) {
	case *env.Outgoing:
		m.To = r.id
		if l := r.node.linkTo(r.peer, m.Rail); l != nil {
			l.transmit(m)
		} else {
			m.Outcome = env.Dropped
			r.node.returnFrame(m)
		}
	case connect:
		r.node.linkTo(r.peer, 0)
	default:
		r.node.tellLinks(r.peer, message)
	}
}

// Supervision stays within a rank.
func (*remote) SendSystemMessage(*actor.PID, any) {}
func (*remote) Stop(*actor.PID)                   {}

// returnFrame gives a frame back to the collective that sent it, if one did.
func (n *node) returnFrame(f *env.Outgoing) {
	if owner, ok := f.Owner.(*collective); ok {
		owner.mailbox.PostUserMessage(f)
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
	f.Header, f.Rail = h, 0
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

// sendControl sends to one of the actors that a member has only one of. The message's type says which.
func (n *node) sendControl(to *peer, control *messages.Control) {
	if to.services == nil {
		to.services = to.actor(0)
	}
	n.send(to.services, n.controlFrame(control, 0))
}
