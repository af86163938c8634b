// Package actors is one rank's supervision tree, and every protocol:
//
//	node
//	├── membership      gossip events in, agreed views out
//	├── link, per peer  opened on demand; keeps the budget for eager frames
//	├── device, per GPU owns streams, events and workspaces, on one locked thread
//	├── store           key-value data, for control collectives; one for each view
//	├── status          what each member is doing, and who is waited for
//	└── group           validation, sequence numbers, matching, the flight record
//	    └── collective  pooled; interprets one schedule at a time
//
// All of them share one executor, and see the world only through package env. They
// start no goroutine and read no clock, so the simulator runs them unchanged.
package actors

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/device"
	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/executor"
	"github.com/muster/muster/internal/kernels"
	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/membership"
	"github.com/muster/muster/messages"
)

// Config is a node's settings, with defaults filled in.
type Config struct {
	// Job names the group in errors.
	Job string
	algorithms.Settings
	Hierarchy algorithms.Hierarchy
	Devices   []device.Device
	// MinSize, MaxSize and AllowMinority govern the views after the first.
	MinSize, MaxSize          int
	AllowMinority             bool
	JoinTimeout, CloseTimeout time.Duration
	Log                       *slog.Logger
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
	views      *membershipActor // for the status actor to read
	store      *store
	status     *status
	// premature holds messages for the store and the status actor of a view that is yet to be entered.
	premature []any
	peers     map[string]*peer
	peerList  []*peer // in a fixed order, unlike the map
	links     int

	// world is the whole group of the last view that this member entered, and newest numbers the last that it heard of.
	world  *Group
	newest uint32
	will   uint64
	// ending is why the last view to end did, and endedID is the highest number that a subgroup had by then.
	ending  *messages.Ending
	endedID uint32
	// vacancy is set while a newcomer waits and would fit.
	vacancy atomic.Bool
	steps   atomic.Pointer[stepsRun]

	groups    map[uint32]*Group // the open ones
	groupList []*Group          // the same, the oldest first
	ticking   bool
	onTick    func()
	// unrouted holds, under each id that a group is about to take, what has come for it.
	unrouted map[uint32][]any
	lastID   uint32

	// regions is in the order of their addresses.
	regions    []*region
	lastRegion uint64
	stage      *stage // nil until it is first wanted
	words      wordPool

	// devices is in the order of Config.Devices.
	devices  []*deviceActor
	loans    map[uint64]*loan
	lastLoan uint64
	// forgetting and forgotten follow the shutting of others' slots, as the member leaves.
	forgetting, forgotten bool

	leaving          *errand
	closeOnce        func() error
	parting, stopped bool

	metrics Metrics
	timed   bool

	frames  pool.Of[env.Outgoing]
	buffers pool.Bytes
	scratch kernels.Scratch
}

// Messages to the node.
type (
	startMembership struct{ join *viewWait }
	// memberGone also goes on to the node's children.
	memberGone struct{ peer *peer }
	linkClosed struct {
		link  *link
		cause error
		// others are the peer's links at that moment. One that has replaced this one since is not among them.
		others []*link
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

func newNode(w *env.World, config Config) *node {
	n := &node{
		Config: config, World: w, peers: make(map[string]*peer), groups: make(map[uint32]*Group),
		unrouted: make(map[uint32][]any), loans: make(map[uint64]*loan), lastID: firstSubgroup, will: membership.WillOf(nil),
	}
	n.system, n.onTick = newPrivateSystem(), n.tick
	n.closeOnce = sync.OnceValue(func() error { return n.close(n.CloseTimeout) })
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
		for _, d := range n.Devices {
			n.devices = append(n.devices, newDeviceActor(n, d))
		}
		n.views = newMembership(n, m.join)
		n.membership = ctx.SpawnPrefix(n.props(n.views), "membership")
		n.Network.Listen(n.acceptLink)
	case inTurn:
		m()
	case cancelWait:
		n.send(n.membership, m)
	case memberGone:
		n.announce(m)
	case linkClosed:
		n.linkClosed(m)
	case repay:
		n.sendControl(m.lender, &messages.Control{Body: &messages.Control_Repaid{Repaid: m.number}})
	case repaid:
		n.takeBack(uint64(m))
	case leave:
		n.beginLeave(m.errand)
	case groupClosed:
		n.retire(m.group)
	case storeClosed:
		n.leaveLinks()
	case leaveIsLate:
		n.cutLeaveShort()
	case *actor.Stopped:
		n.closeStage()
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

func (n *node) announce(m memberGone) {
	if !m.peer.announced {
		return // A new view has given it a fresh start.
	}
	n.send(n.membership, m)
	if len(n.devices) > 0 {
		n.settleLoans(m.peer)
		n.forgetLender(m.peer, func() {})
	}
	if n.world != nil {
		n.world.view.mourn(m.peer)
		n.send(n.store.pid, m)
		n.send(n.status.pid, m)
	}
	for _, g := range n.groupList {
		g.tell(m)
	}
}
