package actors

import (
	"time"

	"github.com/muster/muster/algorithms"
)

// Metrics are a member's totals, over all its groups.
type Metrics struct {
	// Calls and Failures are indexed by operation.
	Calls, Failures          [algorithms.Transfer + 1]uint64
	BytesSent, BytesReceived uint64
	// Waiting is the time until a call's first chunk is through, which takes every rank
	// that it needs, and Transferring is the rest. A slow rank is the one that waits least.
	Waiting, Transferring time.Duration
	Running, Links, Lost  int
	// Open is false once the member has begun to leave.
	Open bool
	// Outdated is set once the view of the group that was asked is to be replaced.
	Outdated bool
}

// Metrics returns the member's totals. Calls are timed from its first use on, so that
// others do not pay for the clock. Any goroutine may call it.
func (g *Group) Metrics() (m Metrics) {
	n := g.node
	n.do(func() {
		n.timed = true
		running := 0
		for _, g := range n.groupList {
			for c := range g.calls.all() {
				n.charge(c) // A call that is stuck shows before it ends.
			}
			running += g.active
		}
		m = n.metrics
		m.Running, m.Links, m.Lost, m.Open = running, n.links, g.Whole().goneCount(), n.leaving == nil
		m.Outdated = g.view.troubled || g.view.changing
	})
	return m
}

// goneCount leaves out the ranks that have only gone on to the next view.
func (g *Group) goneCount() (count int) {
	for _, p := range g.members {
		if p.announced {
			count++
		}
	}
	return count
}

// charge adds a call's time since it was last charged to the total of its phase.
func (n *node) charge(c *call) {
	if !n.timed || c.request == nil {
		return
	}
	now, total := n.Clock.Now(), &n.metrics.Waiting
	if c.flowing {
		total = &n.metrics.Transferring
	}
	if c.charged > 0 {
		*total += now - c.charged
	}
	c.charged = now
}

func (n *node) count(c *call) {
	n.charge(c)
	n.metrics.Calls[c.op]++
	if c.failure != nil {
		n.metrics.Failures[c.op]++
	}
	n.metrics.BytesSent += uint64(c.sent)
	n.metrics.BytesReceived += uint64(c.received)
}
