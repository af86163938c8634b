package actors

import "github.com/muster/muster/internal/env"

// callFor returns the state of a call that is running or yet to be made, or nil for one that is over.
func (g *Group) callFor(key callKey) *call {
	c := g.calls.find(key)
	if c == nil && !g.made(key) && !g.closed {
		c = g.calls.add(key)
		g.arrivals++
		c.arrival = g.arrivals
	}
	return c
}

func (g *Group) match(p *env.Packet) {
	if int(p.From) >= g.Size() {
		p.Release()
		return
	}
	key := callKey{p.Stream, p.Sequence}
	switch c := g.callFor(key); {
	case c == nil:
		g.checkLate(key, int(p.From), p.Digest)
		p.Release()
	case c.request == nil:
		c.early = append(c.early, p)
		if len(g.wildcards) > 0 {
			g.matchWildcards()
		}
	default:
		g.deliver(c, p)
	}
}

// deliver checks a packet's digest, which no payload gets past.
func (g *Group) deliver(c *call, p *env.Packet) {
	stage := p.Transfer & lengthsStage
	switch {
	case p.Digest != c.digest:
		g.suspect(c, int(p.From), p.Digest)
		p.Release()
	case stage < c.job.stage:
		c.early = append(c.early, p)
	case stage == c.job.stage && c.worker != nil:
		c.worker.mailbox.PostUserMessage(p)
	default:
		p.Release()
	}
}

func (g *Group) announce(p *arriving) {
	c := g.calls.find(callKey{p.Stream, p.Sequence})
	if c != nil && c.worker != nil && p.Digest == c.digest && p.Transfer&lengthsStage == c.job.stage && int(p.From) < g.Size() {
		c.worker.mailbox.PostUserMessage(p)
	}
}
