package actors

import (
	"fmt"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/messages"
)

// Group is a communicator. Its exported methods may be called from any goroutine.
//
// Its actor numbers each request, matches frames to calls, and gives each call to a
// collective from its pool. It is open, then closing while calls drain, then closed.
// It supervises the collectives: one that panics fails its call, on every rank that is
// still in it, and is restarted.
type Group struct {
	node    *node
	pid     *actor.PID
	mailbox actor.Mailbox
	id      uint32
	name    string
	rank    int
	view    *view
	// pasts is set for a subgroup that follows another.
	pasts []Past

	members []*peer
	idOf    func(rank int) uint32
	remotes []*actor.PID
	// gone holds, for ranks that will take no further part, the reason.
	gone     map[int]error
	goneList []int
	// closings counts, for a rank that is closing the group, the rails on which it has said so.
	closings map[int]uint32

	everyone *scope
	pairs    map[[2]int]*scope
	// sequence and streams hold the number of the next call: of the ordered ones, and of all others.
	sequence SequenceNum
	streams  map[uint64]uint64
	// wildcards are receives from any source that have no sender yet, and those queued behind them.
	wildcards []*Request
	watched   int
	arrivals  uint64
	calls     callTable
	jobs      [algorithms.Transfer + 1]pool.Of[job]
	flight    flightRecord
	// completed numbers, from 1, the last ordered call that succeeded.
	completed uint64
	active    int // requests not yet answered
	ticking   bool

	ctx           actor.Context
	workers, idle []*collective

	closing, closed bool
	closeOnce       func() error
	closer          *errand
}

// groupActor is a Group on the executor.
type groupActor Group

// Messages to a group, besides requests and packets.
type (
	// finished says that a collective is done with its job, and idle.
	finished collective
	// flowing says, if calls are timed, that the first chunk is through and more follow.
	flowing collective
	// trouble says that a collective cannot go on.
	trouble struct {
		key     callKey
		failure *messages.Failure
		// cause stands in for the failure, if that lies with this rank.
		cause error
	}
	closeGroup   struct{}
	abandonCalls struct{}
	endGroup     struct{}
)

func newGroup(v *view, name string, rank int, members []*peer, topology *algorithms.Topology, idOf func(rank int) uint32) *Group {
	n := v.node
	g := &Group{
		node: n, view: v, id: idOf(rank), name: name, rank: rank, members: members, idOf: idOf, remotes: make([]*actor.PID, len(members)),
		gone: make(map[int]error), closings: make(map[int]uint32), watched: -1,
		everyone: newScope(topology, n.Settings, nil, rank), pairs: make(map[[2]int]*scope), streams: make(map[uint64]uint64),
	}
	g.sequence.Set(0)
	g.calls.buckets = make([]*call, 64)
	g.closeOnce = sync.OnceValue(g.close)
	g.pid, g.mailbox = n.spawnHot(n.ctx, (*groupActor)(g), "group")
	for rank, m := range members {
		if m.announced {
			g.lose(rank, m.gone)
		}
	}
	return g
}

// Rank returns this member's rank.
func (g *Group) Rank() int { return g.rank }

// Size returns the number of ranks.
func (g *Group) Size() int { return len(g.members) }

// Address returns this member's address.
func (g *Group) Address() string { return g.node.Self.Address }

// Topology returns where the ranks run. It must not be changed.
func (g *Group) Topology() *algorithms.Topology { return g.everyone.topology }

// Close waits for unfinished calls. The whole group of any view then waits for peers to hold what they are owed, and leaves.
func (g *Group) Close() error { return g.closeOnce() }

func (g *Group) tell(message any) {
	if !g.closed {
		g.node.send(g.pid, message)
	}
}

func (g *Group) remote(rank int) *actor.PID {
	if g.remotes[rank] == nil {
		g.remotes[rank] = g.members[rank].actor(g.idOf(rank))
	}
	return g.remotes[rank]
}

func (a *groupActor) Receive(ctx actor.Context) {
	g := (*Group)(a)
	switch m := ctx.Message().(type) {
	case *env.Packet:
		g.match(m)
	case *Request:
		g.request(m)
	case *finished:
		g.finished((*collective)(m))
	case *arriving:
		g.passToWorker((*env.Packet)(m), m)
	case *flowing:
		g.flowing((*collective)(m).assigned)
	case reportsFrom:
		g.hear(m)
	case tick:
		g.tick()
	case stalledOn:
		g.askAwaited(m)
	case longDone:
		g.longDone(m)
	case verdictDue:
		g.verdictDue(m)
	case *cancel:
		g.cancel((*Request)(m))
	case trouble:
		g.trouble(m)
	case memberGone:
		g.memberGone(m.peer)
	case closeGroup:
		g.closing = true
		g.closeIfDrained()
	case endGroup:
		g.end()
	case viewChanging:
		g.matchWildcards()
	case abandonCalls:
		g.abortAll(abandonedError{})
	case faulted:
		g.faulted(m)
	case *actor.Started:
		g.ctx = ctx
	}
}

func (g *Group) request(r *Request) {
	if g.closing {
		r.reply(g.refusal(r.Op.String()))
		return
	}
	if err := g.checkAddress(&r.Arguments); err != nil {
		r.reply(fmt.Errorf("muster: %v: %w", r.Op, invalidError{err}))
		return
	}
	g.active++
	if g.mustQueue(r) {
		g.wildcards = append(g.wildcards, r)
	} else {
		g.begin(r)
	}
	if len(g.wildcards) > 0 {
		g.matchWildcards()
	}
}

// begin numbers a request. Even one that is refused spends a number, and its failure
// goes to the other ranks: otherwise this rank's next call would pair with their last.
func (g *Group) begin(r *Request) {
	scope, key := g.address(&r.Arguments)
	c := g.calls.find(key)
	if c == nil {
		c = g.calls.add(key)
	}
	c.scope = scope
	c.request, c.name, r.call = r, r.Name, c
	g.node.charge(c)
	if err := g.ready(c); err != nil {
		g.abort(c, invalidError{err})
		return
	}
	switch {
	case r.ctx.Err() != nil:
		g.abort(c, contextError(r.ctx))
	case c.failure != nil:
		g.finish(c)
	default:
		g.run(c)
		if c.talk != nil {
			g.catchUp(c)
		}
		g.watch()
	}
}

// run gives a call's job to a collective, with what has come for it.
func (g *Group) run(c *call) {
	if len(g.idle) == 0 {
		g.hire()
	}
	c.worker, g.idle = g.idle[len(g.idle)-1], g.idle[:len(g.idle)-1]
	c.worker.assigned = c
	c.worker.mailbox.PostUserMessage(c)
	early := c.early
	c.early = c.early[:0]
	for _, p := range early {
		g.deliver(c, p)
	}
	for _, rank := range g.goneList {
		c.worker.mailbox.PostUserMessage(rankGone(rank))
	}
}

func (g *Group) hire() {
	w := newCollective(g)
	w.pid, w.mailbox = g.node.spawnHot(g.ctx, w, "collective")
	g.workers, g.idle = append(g.workers, w), append(g.idle, w)
}

func (g *Group) flowing(c *call) {
	g.node.charge(c)
	c.flowing = true
}

func (g *Group) finished(w *collective) {
	c := w.assigned
	c.steps, c.sent, c.received = c.steps+w.steps, c.sent+w.sent, c.received+w.received
	c.worker, w.assigned, g.idle = nil, nil, append(g.idle, w)
	switch {
	case c.failure != nil:
		g.finish(c)
	case c.talk != nil && c.talk.disputed:
		// The call is doomed, and waits only to learn who holds what.
	case c.job.stage == lengthsStage:
		g.secondStage(c)
	default:
		g.finish(c)
	}
}

// finish answers a request. By now nothing refers to its buffers.
func (g *Group) finish(c *call) {
	r := c.request
	var err error
	if c.failure != nil {
		err = g.errorFor(c)
		g.noteLoss(c.failure)
	} else if c.stream == 0 {
		g.completed = max(g.completed, c.sequence+1)
	}
	if r.Stats != nil {
		*r.Stats = c.stats()
	}
	g.node.count(c)
	g.flight.add(&c.record)
	c.job.src, c.job.dst = nil, nil
	g.jobs[c.op].Put(c.job)
	g.calls.remove(c)
	g.answer(r, err)
}

func (g *Group) answer(r *Request, err error) {
	g.active--
	r.reply(err)
	g.closeIfDrained()
}

func (g *Group) closeIfDrained() {
	if !g.closing || g.closed || g.active > 0 {
		return
	}
	g.closed = true
	for c := range g.calls.all() {
		g.calls.remove(c)
	}
	g.sayClosed()
	g.node.tell(groupClosed{g})
}
