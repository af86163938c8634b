package actors

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// A member leaves in three steps: each group finishes its calls and the store is handed over, each link says Leave
// and is closed by its peer, and the actors stop.

// lastWords is how long a leave that is out of time still waits for its links.
const lastWords = time.Second

var errUnfinished = errors.New("calls were still unfinished")

func (g *Group) close() error {
	n := g.node
	if g.IsWhole() {
		return n.closeOnce()
	}
	e := &errand{node: n, limit: n.CloseTimeout}
	e.begin = func() {
		if g.closed {
			e.finish(nil)
			return
		}
		g.closer = e
		g.tell(closeGroup{})
		if g.active > 0 {
			n.Clock.After(e.limit, func() { g.abandon(e) })
		}
	}
	return e.close()
}

func (g *Group) abandon(e *errand) {
	if !g.closed {
		e.err = errUnfinished
		g.tell(abandonCalls{})
	}
}

// close drains the groups and the links for up to limit, then frees the world.
func (n *node) close(limit time.Duration) error {
	e := &errand{node: n, limit: limit}
	e.begin = func() { n.tell(leave{e}) }
	defer n.Close()
	defer n.freeDevices()
	return e.close()
}

func (e *errand) close() error {
	if err := e.run(context.Background()); err != nil {
		return fmt.Errorf("muster: close gave up after %v: %w", e.limit, err)
	}
	return nil
}

func (n *node) beginLeave(e *errand) {
	n.leaving = e
	n.Clock.After(e.limit, func() { n.tell(leaveIsLate{}) })
	for _, g := range n.groupList {
		g.tell(closeGroup{})
	}
	if n.world != nil {
		n.send(n.store.pid, closeStore{})
	}
	n.send(n.membership, review{})
	n.leaveLinks()
}

func (n *node) retire(g *Group) {
	delete(n.groups, g.id)
	n.groupList = slices.DeleteFunc(n.groupList, func(other *Group) bool { return other == g })
	n.ctx.Poison(g.pid)
	if g.closer != nil {
		g.closer.finish(g.closer.err)
	}
	n.leaveLinks()
}

func (n *node) groupsClosed() bool {
	return n.leaving != nil && len(n.groups) == 0 && (n.world == nil || n.store.closed)
}

func (n *node) leaveLinks() {
	if !n.groupsClosed() || n.parting || !n.devicesAreQuiet() {
		return
	}
	n.parting = true // From here on the member decides nothing, so its will is final.
	for _, id := range slices.Sorted(maps.Keys(n.unrouted)) {
		n.unreserve(id)
	}
	for _, p := range n.peerList {
		if n.tellLinks(p, farewell{len(p.links)}); p.gone != nil && !p.left {
			n.giveUpOn(p, p.links, p.gone) // It may never answer.
		}
	}
	n.stopIfDrained()
}

func (n *node) cutLeaveShort() {
	if !n.groupsClosed() {
		for _, g := range n.groupList {
			g.abandon(n.leaving)
		}
		if !n.store.closed {
			n.leaving.err = errors.Join(n.leaving.err, fmt.Errorf("rank %d did not take the store over", n.store.heir))
			n.send(n.store.pid, abandonCalls{})
		}
		n.Clock.After(lastWords, func() { n.tell(leaveIsLate{}) })
		return
	}
	if !n.parting {
		n.leaving.err = errors.Join(n.leaving.err, errors.New("peers were still reading this rank's device memory"))
		n.forgotten = true
		n.settleLoans(nil)
		n.Clock.After(lastWords, func() { n.tell(leaveIsLate{}) })
		return
	}
	var silent []string
	for _, p := range n.peerList {
		if len(p.links) > 0 {
			silent = append(silent, p.Address)
			n.tellLinks(p, hangUp{errLeft})
		}
	}
	n.leaving.err = errors.Join(n.leaving.err, fmt.Errorf("the members at %v did not confirm what was sent to them", silent))
}

func (n *node) stopIfDrained() {
	if n.parting && n.links == 0 && !n.stopped {
		n.stopped = true
		n.ctx.Poison(n.pid)
	}
}
