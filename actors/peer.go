package actors

import (
	"strconv"
	"time"

	"github.com/asynkron/protoactor-go/actor"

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
	// gone says why no link to the member is opened any more. The groups are told,
	// and announced is set, only once its links have delivered all that they will.
	gone      error
	announced bool
	// farewells counts the rails on which the member has said that it leaves, of the rails on which it will.
	farewells, rails int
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

// actor returns the PID of one of the member's actors, by the number that frames carry.
func (p *peer) actor(id uint32) *actor.PID {
	return actor.NewPID(p.Id, strconv.FormatUint(uint64(id), 10))
}

func (p *peer) markGone(cause error) {
	if p.gone == nil {
		p.gone = cause
	}
}

// part takes a Leave that comes on so many rails. Zero marks a link that came too late to carry anything.
func (p *peer) part(rails int) {
	p.markGone(errLeft)
	if rails > 0 {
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
	if p := m.peer; !m.parted {
		n.giveUpOn(p, p.gone)
	} else if p.farewells >= p.rails {
		n.announceIfDrained(p)
	}
	n.stopIfDrained()
}

// giveUpOn loses a member that gossip says has gone, or whose link has broken.
func (n *node) giveUpOn(p *peer, cause error) {
	p.markGone(cause)
	p.rails = 0
	if n.announceIfDrained(p); !p.announced {
		n.Clock.After(lastFrames, func() { n.tellLinks(p, hangUp{cause}) })
	}
}

func (n *node) announceIfDrained(p *peer) {
	if len(p.links) == 0 && !p.announced {
		p.announced = true
		n.tell(memberGone{p})
	}
}
