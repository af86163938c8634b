// Package actors is one rank's supervision tree, and every protocol:
//
//	node
//	├── membership      gossip events in, the agreed view out
//	├── link, per peer  opened on demand; keeps the budget for eager frames
//	└── group           validation, sequence numbers, matching, the flight record
//	    └── collective  pooled; interprets one schedule at a time
//
// All of them share one executor, and see the world only through package env. They
// start no goroutine and read no clock, so the simulator runs them unchanged.
package actors

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/executor"
	"github.com/muster/muster/internal/kernels"
	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/messages"
)

// Config is a node's settings, with defaults filled in.
type Config struct {
	// Job names the group in errors.
	Job string
	// ChunkSize, unless zero, replaces the planner's choice.
	ChunkSize    int
	CloseTimeout time.Duration
	Log          *slog.Logger
}

// node is the guardian. It spawns the other actors, routes frames to them, and
// ends them in order. A child that panics is resumed and told, so that it can fail
// what it was doing: restarting it would strand callers and peers.
type node struct {
	Config
	*env.World
	system *actor.ActorSystem
	pid    *actor.PID
	ctx    actor.Context

	membership *actor.PID
	peers      map[string]*peer
	peerList   []*peer // in a fixed order, unlike the map
	links      int
	world      *Group
	unrouted   []routed // for a view that is not agreed here yet

	leaving *errand
	stopped bool

	frames  pool.Of[env.Outgoing]
	buffers pool.Bytes
	scratch kernels.Scratch
}

// Messages to the node.
type (
	startMembership struct{ join *errand }
	viewAgreed      struct {
		view *messages.View
		join *errand
	}
	// memberGone also goes on to the node's children.
	memberGone  struct{ peer *peer }
	linkClosed  struct{ peer *peer }
	groupClosed struct{}
	leave       struct{ *errand }
	leaveIsLate struct{}
)

// faulted tells a child that it has panicked over a message.
type faulted struct {
	cause   error
	message any
}

type routed struct {
	to      uint32
	message any
}

func newNode(w *env.World, config Config) *node {
	n := &node{Config: config, World: w, peers: make(map[string]*peer)}
	n.system = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler) // The library would log payloads.
	}))
	// A rank has few actors, and the registry's other 1,023 shards take 3 MB.
	registry := n.system.ProcessRegistry
	registry.LocalPIDs.LocalPIDs = append(registry.LocalPIDs.LocalPIDs[:0:0], registry.LocalPIDs.LocalPIDs[0])
	registry.Address = w.Self.Id
	registry.RegisterAddressResolver(n.resolve)
	return n
}

// props puts an actor on the executor. It keeps its state across a restart, since
// that state says what the actor owes to others.
func (n *node) props(a actor.Actor) *actor.Props {
	return actor.PropsFromProducer(func() actor.Actor { return a }, actor.WithMailbox(n.Mailbox))
}

func (n *node) send(to *actor.PID, message any) {
	if !n.stopped {
		n.system.Root.Send(to, message)
	}
}

func (n *node) tell(message any) { n.send(n.pid, message) }

func (n *node) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		n.ctx = ctx
	case startMembership:
		n.membership = ctx.SpawnPrefix(n.props(newMembership(n, m.join)), "membership")
		n.Network.Listen(n.acceptLink)
	case giveUp:
		n.send(n.membership, m)
	case viewAgreed:
		n.enter(m.view, m.join)
	case memberGone:
		n.announce(m)
	case linkClosed:
		n.links--
		n.lose(m.peer)
		n.stopIfDrained()
	case leave:
		n.beginLeave(m.errand)
	case groupClosed:
		n.leaveLinks()
	case leaveIsLate:
		n.cutLeaveShort()
	case *actor.Stopped:
		n.leaving.finish(n.leaving.err)
	}
}

// HandleFailure implements actor.SupervisorStrategy.
func (n *node) HandleFailure(_ *actor.ActorSystem, s actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, message any) {
	cause := n.logPanic(child, reason)
	s.ResumeChildren(child)
	if _, again := message.(faulted); !again {
		n.send(child, faulted{cause, message})
	}
}

func (n *node) logPanic(child *actor.PID, reason any) error {
	p := reason.(*executor.Panic)
	n.Log.Error("an actor panicked", "actor", child.Id, "error", p, "stack", string(p.Stack))
	return p
}

func (n *node) enter(view *messages.View, join *errand) {
	n.Discovery.Settle()
	members := make([]*peer, len(view.Members))
	rank, onHost, inProcess := 0, 0, 0
	for i, m := range view.Members {
		members[i] = n.peer(m)
		if m.Id == n.Self.Id {
			rank = i
		}
		if m.Host == n.Self.Host {
			onHost++
		}
		if m.Process == n.Self.Process {
			inProcess++
		}
	}
	n.Network.ShareCores(onHost, inProcess)
	n.world = newGroup(n, n.Job, rank, members, func(int) uint32 { return view.Number })
	n.Log.Info("joined the group", "rank", rank, "size", len(members), "address", n.Self.Address)
	for _, r := range n.unrouted {
		n.route(r.to, r.message)
	}
	n.unrouted = nil
	join.finish(nil)
}

// route passes a message from a link to the group that it is for.
func (n *node) route(to uint32, message any) {
	switch _, fleeting := message.(*arriving); {
	case n.world != nil && n.world.id == to && !n.world.closed:
		n.system.Root.Send(n.world.pid, message)
	case n.world == nil && n.leaving == nil && !fleeting:
		n.unrouted = append(n.unrouted, routed{to, message})
	default:
		if p, ok := message.(*env.Packet); ok {
			p.Release()
		}
	}
}

// lose gives a member up once its link has closed, and so has delivered all that it will.
func (n *node) lose(p *peer) {
	if p.link == nil && !p.announced {
		p.announced = true
		n.tell(memberGone{p})
	}
}

func (n *node) announce(m memberGone) {
	n.send(n.membership, m)
	if n.world != nil && !n.world.closed {
		n.send(n.world.pid, m)
	}
}

func (n *node) beginLeave(e *errand) {
	n.leaving = e
	n.Clock.After(e.limit, func() { n.tell(leaveIsLate{}) })
	if n.world == nil {
		n.leaveLinks()
		return
	}
	n.send(n.world.pid, closeGroup{})
}

func (n *node) groupsClosed() bool { return n.leaving != nil && (n.world == nil || n.world.closed) }

func (n *node) leaveLinks() {
	for _, p := range n.peerList {
		if p.link != nil {
			n.send(p.link.pid, farewell{})
		}
	}
	n.stopIfDrained()
}

func (n *node) cutLeaveShort() {
	if !n.groupsClosed() {
		n.leaving.err = errors.New("calls were still unfinished")
		n.send(n.world.pid, abandonCalls{})
		n.Clock.After(lastWords, func() { n.tell(leaveIsLate{}) })
		return
	}
	var silent []string
	for _, p := range n.peerList {
		if p.link != nil {
			silent = append(silent, p.Address)
			n.send(p.link.pid, hangUp{errors.New("this member has left")})
		}
	}
	n.leaving.err = errors.Join(n.leaving.err, fmt.Errorf("the members at %v did not confirm what was sent to them", silent))
}

// lastWords is how long a leave that is out of time still waits for its links.
const lastWords = time.Second

func (n *node) stopIfDrained() {
	if n.groupsClosed() && n.links == 0 && !n.stopped {
		n.stopped = true
		n.ctx.Poison(n.pid)
	}
}
