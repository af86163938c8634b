package actors

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

// lastFrames is how long links may go on delivering what a member sent before it was given up.
const lastFrames = 100 * time.Millisecond

// peer is another member, or this one.
type peer struct {
	*messages.Member
	links    []*link // the open ones, a rail each
	services *actor.PID
	// reached is set once a frame has come from the member.
	reached bool
	// gone says why the member is lost to this view. The groups are told, and announced
	// is set, only once its links have delivered all that they will.
	gone      error
	announced bool
	// left is for good, unlike gone.
	left bool
	// wasGone says that it was lost to an earlier view. It may not know, and write to a link that is closed here.
	wasGone bool
	// farewells counts the rails on which the member has said that it leaves, of the rails on which it will.
	farewells, rails int
}

// peer returns the record of a member. One that has dialed in is known by its id alone at first.
func (n *node) peer(m *messages.Member) *peer {
	p := n.peers[m.Id]
	if p == nil {
		p = &peer{Member: m}
		n.peers[m.Id], n.peerList = p, append(n.peerList, p)
	} else if p.Address == "" {
		p.Member = m
	}
	return p
}

func (n *node) sharesMemory(p *peer) bool {
	return p.SharedMemory && n.Self.SharedMemory && p.Host == n.Self.Host
}

// actor returns the PID of one of the member's actors, by the number that frames carry.
func (p *peer) actor(id uint32) *actor.PID {
	return actor.NewPID(p.Id, strconv.FormatUint(uint64(id), 10))
}

// linkOn returns the open link on a rail, or nil.
func (p *peer) linkOn(rail int) *link {
	for _, l := range p.links {
		if l.rail == rail {
			return l
		}
	}
	return nil
}

func (p *peer) markGone(cause error) {
	if p.gone == nil {
		p.gone = cause
	}
}

// part takes a Leave that comes on so many rails. Zero marks a link that came too late to carry anything.
func (p *peer) part(rails int) {
	p.markGone(errLeft)
	if p.left = true; rails > 0 {
		p.farewells, p.rails = p.farewells+1, rails
	}
}

func (n *node) tellLinks(p *peer, message any) {
	for _, l := range p.links {
		n.send(l.pid, message)
	}
}

func (n *node) linkClosed(m linkClosed) {
	n.links--
	l, p, connected := m.link, m.link.peer, !errors.Is(m.cause, env.ErrUnreachable)
	switch {
	case l.parting:
		if p.farewells >= p.rails {
			n.announceIfDrained(p)
		}
	case l.forgiven:
	case l.doomed:
		n.announceIfDrained(p)
	default:
		first := !p.announced
		if n.giveUpOn(p, m.others, m.cause); first && connected && p.Host != n.Self.Host && n.leaving == nil {
			// A reset may reach only one end. A new dial closes the other now, and not in the next view.
			n.linkTo(p, l.rail)
		}
	}
	if !l.parting {
		n.send(n.membership, linkBroke{p.Id, connected})
	}
	n.stopIfDrained()
}

// giveUpOn loses a member that gossip says has gone, or whose link has broken. Links that are
// opened later are spared: they serve to agree on the next view.
func (n *node) giveUpOn(p *peer, links []*link, cause error) {
	p.markGone(cause)
	p.rails = 0
	for _, l := range links {
		if !l.doomed {
			l.doomed = true
			n.Clock.After(lastFrames, func() { l.hangUp(cause) })
		}
	}
	n.announceIfDrained(p)
}

func (n *node) announceIfDrained(p *peer) {
	if p.gone != nil && !p.announced && !slices.ContainsFunc(p.links, func(l *link) bool { return l.doomed || p.left }) {
		p.announced = true
		n.tell(memberGone{p})
	}
}

// startAfresh forgets what went wrong with the members of a new view, and hangs up on those that it leaves out.
func (n *node) startAfresh(members []*peer) {
	for _, p := range n.peerList {
		if p.left {
			continue
		}
		p.wasGone, p.gone, p.announced = p.wasGone || p.gone != nil, nil, false
		evicted := len(p.links) > 0 && n.world != nil && !slices.Contains(members, p) && slices.Contains(n.world.members, p)
		for _, l := range p.links {
			if l.forgiven = l.doomed || evicted; l.forgiven {
				l.hangUp(errors.New("was given up in the last view"))
			}
		}
	}
}

// dropStrangers keeps the records of only those that have a link, or are in the last view entered.
func (n *node) dropStrangers() {
	members := make(map[*peer]bool)
	if n.world != nil {
		for _, p := range n.world.members {
			members[p] = true
		}
	}
	n.peerList = slices.DeleteFunc(n.peerList, func(p *peer) bool {
		stranger := !members[p] && len(p.links) == 0
		if stranger {
			delete(n.peers, p.Id)
		}
		return stranger
	})
}
