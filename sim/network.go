package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

const (
	dialDelay = 100 * time.Microsecond
	// A dial that gets no answer tries again, as TCP does, until it times out.
	dialRetry, dialTimeout = time.Second, 8 * time.Second
	// cutTimeout is how long a link that is cut off stays open.
	cutTimeout = 10 * time.Second
)

var (
	errHungUp   = errors.New("exited, or closed its link")
	errReset    = errors.New("its link was reset")
	errCutOff   = errors.New("its link timed out")
	errReplaced = errors.New("opened another link")
)

// network is a process's env.Network.
type network struct{ *process }

func (n network) Listen(accept func(string, int, env.Link) env.LinkHandler) { n.accept = accept }

func (network) ShareCores(int, int) {}

func (n network) Open(to *messages.Member, rail int, h env.LinkHandler) env.Link {
	peer := n.processWith(to.Id)
	if n.endTo(peer, rail) != nil {
		n.violate("process %d opened a second link to process %d on rail %d", n.index, peer.index, rail)
	}
	e, deadline := n.newEnd(peer, rail), n.now+dialTimeout
	e.handler = h
	n.After(n.delay(dialDelay), func() { e.dial(deadline) })
	return e
}

func (p *process) newEnd(peer *process, rail int) *end {
	e := &end{process: p, peer: peer, rail: rail}
	e.onWrite, e.onRead = e.write, e.read
	p.ends = append(p.ends, e)
	return e
}

func (p *process) endTo(peer *process, rail int) *end {
	for _, e := range p.ends {
		if e.peer == peer && e.rail == rail {
			return e
		}
	}
	return nil
}

func (e *end) dial(deadline time.Duration) {
	p, peer := e.process, e.peer
	switch open := !p.cutOff(p, peer) && !p.cutOff(peer, p); {
	case e.closed || e.far != nil:
	case open && peer.down:
		e.Close(fmt.Errorf("%w: refused at %s", env.ErrUnreachable, peer.member.Address))
	case open && peer.running() && peer.accept != nil:
		e.connect()
	case p.now >= deadline:
		e.Close(fmt.Errorf("%w: no answer at %s", env.ErrUnreachable, peer.member.Address))
	default:
		p.After(min(dialRetry, deadline-p.now), func() { e.dial(deadline) })
	}
}

// connect has the peer answer. Two dials that cross make one link, and a new one replaces an old.
func (e *end) connect() {
	p, peer := e.process, e.peer
	if stale := peer.endTo(p, e.rail); stale != nil && stale.far != nil {
		stale.Close(errReplaced)
	}
	far := peer.endTo(p, e.rail)
	if far == nil {
		far = peer.newEnd(p, e.rail)
	}
	e.far, far.far = far, e
	p.result.Links++
	peer.handle(func() {
		if far.handler == nil {
			far.handler = peer.accept(p.member.Id, e.rail, far)
		}
		if far.handler == nil {
			far.Close(nil)
		}
	})
	e.flush()
	far.flush()
}

// cut is a partition or a stall, while it lasts.
type cut struct {
	Fault
	since time.Duration
}

func (c *cut) blocks(from, to *process) bool {
	sends, receives := slices.Contains(c.Processes, from.index), slices.Contains(c.Processes, to.index)
	switch c.Kind {
	case Partition:
		return sends != receives
	case OneWay:
		return sends && !receives
	}
	return sends && receives
}

// partsGossip is false of a stall, since gossip has other ways round.
func (c *cut) partsGossip(a, b *process) bool {
	return c.Kind != Stall && (c.blocks(a, b) || c.blocks(b, a))
}

func (s *simulation) cutOff(from, to *process) bool {
	return slices.ContainsFunc(s.cuts, func(c *cut) bool { return c.blocks(from, to) })
}

func (s *simulation) eachEnd(do func(*end)) {
	for _, p := range s.processes {
		for _, e := range slices.Clone(p.ends) {
			if e.far != nil {
				do(e)
			}
		}
	}
}

// sever holds back what crosses a cut until the function that it returns is called.
func (s *simulation) sever(f Fault) (heal func()) {
	c := &cut{f, s.now}
	s.cuts = append(s.cuts, c)
	s.later(silenceTime, s.spreadNews)
	if f.For > cutTimeout {
		s.later(cutTimeout, func() {
			s.eachEnd(func(e *end) {
				if c.blocks(e.process, e.peer) || c.blocks(e.peer, e.process) {
					e.breakIn(s.upTo(time.Second), errCutOff)
				}
			})
		})
	}
	return func() {
		s.cuts = slices.DeleteFunc(s.cuts, func(other *cut) bool { return other == c })
		s.eachEnd(func(e *end) { e.process.After(s.delay(time.Millisecond), e.onRead) })
	}
}

// reset breaks the links among some processes. One end may take a while to notice.
func (s *simulation) reset(among []int) {
	s.eachEnd(func(e *end) {
		if !slices.Contains(among, e.process.index) || !slices.Contains(among, e.peer.index) {
			return
		}
		if s.oneIn(4) {
			e.breakIn(s.upTo(200*time.Millisecond), errReset)
		} else {
			e.breakIn(s.delay(wireDelay), errReset)
		}
	})
}
