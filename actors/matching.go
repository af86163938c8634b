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

// isForWorker reports whether a packet belongs to the job that is running. No payload gets past the digest.
func (g *Group) isForWorker(c *call, p *env.Packet) bool {
	return c.worker != nil && p.Digest == c.digest && p.Transfer&lengthsStage == c.job.stage && int(p.From) < g.Size()
}

func (g *Group) deliver(c *call, p *env.Packet) {
	switch {
	case g.isForWorker(c, p):
		c.worker.mailbox.PostUserMessage(p)
	case p.Digest != c.digest:
		g.suspect(c, int(p.From), p.Digest)
		p.Release()
	case p.Transfer&lengthsStage < c.job.stage:
		c.early = append(c.early, p)
	default:
		p.Release()
	}
}

// passToWorker gives a packet, or word that it is arriving, to the collective that runs its job. It reports whether there is one.
func (g *Group) passToWorker(p *env.Packet, message any) bool {
	c := g.calls.find(callKey{p.Stream, p.Sequence})
	if c == nil || !g.isForWorker(c, p) {
		return false
	}
	c.worker.mailbox.PostUserMessage(message)
	return true
}
