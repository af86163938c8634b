// Package actors is one rank's supervision tree, and every protocol:
//
//	node
//	├── membership      gossip events in, the agreed view out
//	├── link, per peer  opened on demand; keeps the budget for eager frames
//	├── store           key-value data, for control collectives
//	├── status          what each member is doing, and who is waited for
//	└── group           validation, sequence numbers, matching, the flight record
//	    └── collective  pooled; interprets one schedule at a time
//
// All of them share one executor, and see the world only through package env. They
// start no goroutine and read no clock, so the simulator runs them unchanged.
package actors

import (
	"log/slog"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/algorithms"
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
	algorithms.Settings
	Hierarchy    algorithms.Hierarchy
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
	store      *store
	status     *status
	// premature holds messages for the store and the status actor until the view is agreed.
	premature []any
	peers     map[string]*peer
	peerList  []*peer // in a fixed order, unlike the map
	links     int

	world     *Group
	groups    map[uint32]*Group // the open ones
	groupList []*Group          // the same, the oldest first
	ticking   bool
	onTick    func()
	// unrouted holds, under each id that a group is about to take, what has come for it.
	unrouted map[uint32][]any
	lastID   uint32

	leaving          *errand
	parting, stopped bool

	metrics Metrics
	timed   bool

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
	memberGone struct{ peer *peer }
	linkClosed struct {
		peer   *peer
		parted bool
	}
	groupClosed struct{ group *Group }
	storeClosed struct{}
	leave       struct{ *errand }
	leaveIsLate struct{}
)

// faulted tells a child that it has panicked over a message.
type faulted struct {
	cause   error
	message any
}

// NewSystem returns an actor system that is small, and logs nothing.
func NewSystem() *actor.ActorSystem {
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler) // The library would log payloads.
	}))
	// A rank has few actors, and the registry's other 1,023 shards take 3 MB.
	shards := system.ProcessRegistry.LocalPIDs
	shards.LocalPIDs = append(shards.LocalPIDs[:0:0], shards.LocalPIDs[0])
	return system
}

func newNode(w *env.World, config Config) *node {
	n := &node{
		Config: config, World: w, peers: make(map[string]*peer), groups: make(map[uint32]*Group),
		unrouted: map[uint32][]any{firstView: nil}, lastID: firstSubgroup,
	}
	n.system, n.onTick = NewSystem(), n.tick
	registry := n.system.ProcessRegistry
	registry.Address = w.Self.Id
	registry.RegisterAddressResolver(n.resolve)
	return n
}

// props puts an actor on the executor. It keeps its state across a restart, since
// that state says what the actor owes to others.
func (n *node) props(a actor.Actor) *actor.Props {
	return actor.PropsFromProducer(func() actor.Actor { return a }, actor.WithMailbox(n.Mailbox))
}

// spawnHot also returns the actor's mailbox. Posting to that is what a send to the PID
// comes down to, and saves a tenth of a small call's time.
func (n *node) spawnHot(parent actor.Context, a actor.Actor, prefix string) (*actor.PID, actor.Mailbox) {
	mailbox := n.Mailbox()
	return parent.SpawnPrefix(n.props(a).Configure(actor.WithMailbox(func() actor.Mailbox { return mailbox })), prefix), mailbox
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
		n.linkClosed(m)
	case leave:
		n.beginLeave(m.errand)
	case groupClosed:
		n.retire(m.group)
	case storeClosed:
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
	n.Discovery.Settle(view)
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
	n.store, n.status = newStore(n, rank, members), newStatus(n)
	topology := topologyOf(members, n.Hierarchy)
	n.world = n.open(newGroup(n, n.Job, rank, members, topology, func(int) uint32 { return view.Number }))
	for _, message := range n.premature {
		n.forward(message)
	}
	n.premature = nil
	if slices.ContainsFunc(view.Members, func(m *messages.Member) bool { return m.Hostname == n.Self.Hostname && m.Host != n.Self.Host }) {
		n.Log.Info("some members have this host's name but another network namespace; using TCP with them, not shared memory")
	}
	n.Log.Info("joined the group", "rank", rank, "size", len(members), "address", n.Self.Address)
	if n.Profile != nil {
		join.finish(n.Profile.Fits(topology))
		return
	}
	join.finish(nil)
}

func (n *node) announce(m memberGone) {
	n.send(n.membership, m)
	if n.world != nil {
		n.send(n.store.pid, m)
		n.send(n.status.pid, m)
	}
	for _, g := range n.groupList {
		g.tell(m)
	}
}
