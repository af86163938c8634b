package actors

import (
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/kernels"
	"github.com/muster/muster/messages"
)

// collective is the one interpreter. It runs a schedule once for each chunk, with a
// window of chunks open at a time, so scratch memory does not grow with the payload.
//
// It is idle, or running a job. Trouble, or a panic, halts it until its group says to
// abort. It then recalls its frames, and is idle again when the last is back. A restart
// keeps only the knowledge of what it has borrowed.
type collective struct {
	group   *Group
	node    *node
	pid     *actor.PID
	mailbox actor.Mailbox
	// assigned is the group's note of whose job this is.
	assigned *call

	state state
	*job
	header messages.Header // of the job's latest frame

	// Chunks below base are finished, and those from there up to opened have a lane.
	base, opened int
	inFlight     int // frames that the links have not given back, and work that a device has not

	// offload is nil for a job on host memory. Otherwise held is 1, for each lane's extra first step.
	offload *offload
	held    int32

	// exposed lists the regions that peers have been sent places in, under a generation word that is this job's alone.
	exposed   []*region
	word      uint32
	fence     atomic.Uint32
	hasPulled bool

	steps, sent, received int

	// ready and lastReady are the ends of the list of folds and copies that can run.
	ready, lastReady *cell
	operands         []kernels.Operand
	// worked is the bytes handled since the links last had a turn.
	worked   int
	yielding bool
	onTurn   func()
}

type state uint8

const (
	idle state = iota
	running
	halted
	aborting
)

// Messages to a collective, besides its *call and frames in both directions.
type (
	resume       struct{}
	abort        struct{}
	whoIsAwaited struct{}
	rankGone     int
)

// turnEvery is how many bytes a collective may handle before the links get a turn.
const turnEvery = 32 << 10

func newCollective(g *Group) *collective {
	c := &collective{group: g, node: g.node}
	c.onTurn = func() {
		if !g.closed {
			c.node.send(c.pid, resume{})
		}
	}
	return c
}

func (c *collective) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *env.Packet:
		c.receive(m)
	case *env.Outgoing:
		c.inFlight--
		c.node.Runner.Advance()
		c.returned(m)
	case *call:
		c.start(m)
	case *deviceDone:
		c.deviceDone(m)
	case loanBack:
		if m.offload == c.offload && c.state == running {
			c.countDown(m.lane)
		}
	case resume:
		c.worked, c.yielding = 0, false
	case *arriving:
		c.offerLanding((*env.Packet)(m))
	case whoIsAwaited:
		c.group.tell(stalledOn{c.key(), c.awaitedRanks()})
	case rankGone:
		c.checkLoss(int(m))
	case abort:
		c.abort()
	case *actor.Restarting:
		c.halt()
	}
	c.advance()
}

func (c *collective) start(call *call) {
	c.state, c.job = running, call.job
	c.header = messages.Header{
		Stream: call.stream, Sequence: call.sequence, Digest: call.digest, From: uint32(c.group.rank),
	}
	c.base, c.opened, c.worked = 0, 0, 0
	c.steps, c.sent, c.received = len(c.route.Steps), 0, 0
	for i := range c.peers {
		c.peers[i].reset(c.window)
	}
	if call.offload != nil && c.stage != lengthsStage {
		c.offload, c.held = call.offload, 1
		c.beginOffload()
	}
	for c.opened < min(c.chunks, c.window) {
		c.openLane()
	}
}

// advance does what has become possible, and reports to the group when that is everything.
func (c *collective) advance() {
	for c.state == running {
		if l := c.lane(c.base); l.pending == 0 {
			c.unstage(l)
			c.slide()
			continue
		}
		at := c.ready
		if at == nil || c.yielding {
			return
		}
		size := int(at.size)
		if c.worked > 0 && c.worked+size > turnEvery {
			// Frames just sent should be on their way before a long reduction, not after it.
			c.yielding = true
			c.node.Clock.After(0, c.onTurn)
			return
		}
		c.ready = at.nextReady
		c.worked += size + messages.HeaderSize
		c.compute(at)
	}
	if c.state == aborting && c.inFlight == 0 {
		c.dropValues()
		c.finish()
	}
}

func (c *collective) slide() {
	if c.base++; c.base == c.chunks {
		c.finish()
		return
	}
	if c.base == 1 && c.node.timed {
		c.group.tell((*flowing)(c))
	}
	if c.opened < c.chunks {
		c.openLane()
		c.grantWindow()
	}
}

func (c *collective) finish() {
	if len(c.exposed) > 0 {
		c.endPulls(c.state != running)
	}
	if c.offload != nil {
		c.endOffload()
	}
	c.state, c.job = idle, nil
	c.group.mailbox.PostUserMessage((*finished)(c))
}

func (c *collective) halt() {
	if c.state == running {
		c.state = halted
	}
}

func (c *collective) key() callKey { return callKey{c.header.Stream, c.header.Sequence} }

func (c *collective) giveUp(failure *messages.Failure) {
	c.halt()
	c.group.tell(trouble{key: c.key(), failure: failure})
}

func (c *collective) abort() {
	if c.state != running && c.state != halted {
		return
	}
	if c.state = aborting; c.offload != nil {
		c.offload.abandoned.Store(true)
	}
	if c.inFlight > 0 {
		for _, remote := range c.route.remotes {
			c.node.send(remote, (*recall)(c))
		}
	}
}
