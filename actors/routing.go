package actors

import (
	"maps"
	"slices"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

// A frame names its group by the receiver's number for it. That of a whole view is the
// view's number. Subgroups are numbered from firstSubgroup, by each member for itself.
const firstSubgroup = 1 << 31

// reserve sets a number aside for a group. Peers may learn it, and use it, before the group exists.
func (n *node) reserve() uint32 {
	n.lastID = (n.lastID + 1) | firstSubgroup
	n.unrouted[n.lastID] = nil
	return n.lastID
}

// open starts routing to a group.
func (n *node) open(g *Group) *Group {
	n.groups[g.id], n.groupList = g, append(n.groupList, g)
	n.unreserve(g.id)
	return g
}

// unreserve routes what has come under a number, whether or not a group has taken it.
func (n *node) unreserve(id uint32) {
	held := n.unrouted[id]
	delete(n.unrouted, id)
	for _, message := range held {
		n.route(id, message)
	}
}

// openGroup returns the group that has a number, or nil.
func (n *node) openGroup(id uint32) *Group {
	g := n.world
	if g == nil || g.id != id {
		g = n.groups[id]
	}
	if g == nil || g.closed {
		return nil
	}
	return g
}

// routePacket passes on a packet, or word that it is arriving. One that its group would only forward goes straight to the collective.
func (n *node) routePacket(p *env.Packet, message any) {
	if g := n.openGroup(p.To); g == nil || !g.passToWorker(p, message) {
		n.route(p.To, message)
	}
}

// route passes a message from a link to the group that it is for.
func (n *node) route(to uint32, message any) {
	if g := n.openGroup(to); g != nil {
		g.mailbox.PostUserMessage(message)
		return
	}
	held, reserved := n.unrouted[to]
	reserved = reserved || to > n.newest && to < firstSubgroup && !n.parting
	if _, fleeting := message.(*arriving); reserved && !fleeting {
		n.unrouted[to] = append(held, message)
		return
	}
	switch m := message.(type) {
	case *env.Packet:
		m.Release()
	case reportsFrom:
		// The asker had no link when the group closed here, or never knew that it had failed to form.
		if slices.ContainsFunc(m.Reports, (*messages.CallReport).GetInquiry) {
			closed := &messages.CallReports{Closed: 1}
			if to <= n.endedID {
				closed.Ending = n.ending
			}
			n.send(m.peer.actor(m.ReplyTo), n.reportsFrame(closed, int(m.Rank)))
		}
	}
}

// releaseUpTo routes what has been held for views, now that it is known which of them this member is in.
func (n *node) releaseUpTo(number uint32) {
	for _, id := range slices.Sorted(maps.Keys(n.unrouted)) {
		if id <= number {
			n.unreserve(id)
		}
	}
	premature := n.premature
	n.premature = nil
	for _, message := range premature {
		n.forward(message)
	}
}

// forward passes a message from a link to the store or the status actor.
func (n *node) forward(message any) {
	m, forStore := message.(storeFrom)
	switch {
	case forStore && m.View > n.newest || !forStore && n.world == nil:
		n.premature = append(n.premature, message)
	case !forStore:
		n.send(n.status.pid, message)
	case n.world != nil && m.View == n.world.id:
		n.send(n.store.pid, message)
	default:
		n.answerForOldStore(m)
	}
}
