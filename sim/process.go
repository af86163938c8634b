package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/device"
	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/executor"
	"github.com/muster/muster/messages"
)

// process is one member's world. Its program is a coroutine.
type process struct {
	*simulation
	index    int
	member   *messages.Member
	executor executor.Executor
	devices  []device.Device
	regions  map[uint64][]byte

	resume   func() (struct{}, bool)
	yield    func(struct{}) bool
	stop     func()
	awaited  *env.Ticket
	returned bool
	err      error
	// waitsIn is where the program was when the run ended.
	waitsIn string

	// A process is paused for so many reasons, and its events wait meanwhile.
	pauses   int
	deferred []func()
	wokenAt  time.Duration
	// It is leaving once its program has returned, and down once it has crashed or its world has closed.
	leaving, crashed, down bool
	// silences holds the start of each reason that gossip has to miss the process.
	silences  []time.Duration
	panicsDue int

	accept func(from string, rail int, l env.Link) env.LinkHandler
	ends   []*end // the open ones
	gossip discovery
	// proposedAfter numbers the last view for whose successor it has seen a proposal.
	proposedAfter uint32

	// These must be zero once it has closed.
	borrowed, unfinished int
}

const (
	startDelay  = time.Millisecond
	wakeDelay   = time.Microsecond
	coresOfHost = 16
)

func (s *simulation) start(host int, rank *int32) {
	index := len(s.processes)
	p := &process{simulation: s, index: index, member: &messages.Member{
		Id: strconv.Itoa(index), Address: fmt.Sprintf("host-%d:%d", host, index), Rank: rank,
		Host: uint64(host), Process: uint64(index), Cores: coresOfHost, SharedMemory: true,
	}}
	p.gossip.process = p
	s.processes, s.active = append(s.processes, p), s.active+1
	p.resume, p.stop = iter.Pull(p.main)
	p.wakeIn(p.delay(startDelay))
}

func (s *simulation) processWith(id string) *process {
	index, _ := strconv.Atoi(id)
	return s.processes[index]
}

func (p *process) gone() bool { return p.leaving || p.down }

func (s *simulation) living() []*process {
	return slices.DeleteFunc(slices.Clone(s.processes), (*process).gone)
}

// abandoned unwinds a program that has crashed, or is still waiting when the run is over.
type abandoned struct{}

func (s *simulation) abandon() {
	for _, p := range s.processes {
		p.stop()
	}
}

func (p *process) main(yield func(struct{}) bool) {
	defer func() {
		if value := recover(); value != nil && value != (abandoned{}) {
			panic(value)
		}
	}()
	p.yield = yield
	p.err = p.joinAndRun(env.With(context.WithValue(context.Background(), processKey{}, p), &env.World{
		Self: p.member, Size: p.config.Ranks, Mailbox: p.mailboxes(),
		Runner: runner{p}, Clock: p, Network: network{p}, Discovery: &p.gossip, Memory: memory{p}, NewThread: p.newThread, Close: p.close,
	}))
	p.returned, p.result.Elapsed = true, p.now
	p.active--
	p.note("returns")
}

func (p *process) joinAndRun(ctx context.Context) error {
	config := p.config.Member
	config.Devices = p.openDevices()
	g, err := muster.Join(ctx, config)
	if err != nil {
		if _, panicked := errors.AsType[*executor.Panic](err); panicked || p.hadNoGroupToJoin() {
			p.note("cannot join")
			return nil
		}
		return err
	}
	if p.joined++; p.joined == p.config.Ranks {
		p.drawAfterSetUp()
	}
	err = p.program(ctx, g)
	p.leaving = true
	closeErr := g.Close()
	if p.result.Faults == 0 || p.unhealed == 0 && p.disturbed+cmp.Or(p.config.Member.CloseTimeout, muster.DefaultCloseTimeout) < p.now {
		return errors.Join(err, closeErr)
	}
	return err
}

// hadNoGroupToJoin excuses a failed Join.
func (p *process) hadNoGroupToJoin() bool {
	if p.index < p.config.Ranks {
		return p.disturbedSetUp
	}
	return p.disturbedSetUp || !p.quorumWithout(nil)
}

func (p *process) running() bool { return !p.crashed && p.pauses == 0 }

// handle runs one of the process's events, and the actors after it.
func (p *process) handle(do func()) {
	if p.running() {
		do()
		do = func() {}
	}
	if p.running() {
		p.executor.Drain()
	} else if !p.crashed {
		p.deferred = append(p.deferred, do)
	}
}

func (p *process) unpause() {
	if p.pauses--; p.pauses > 0 {
		return
	}
	deferred := p.deferred
	p.deferred, p.wokenAt = nil, p.now
	for _, do := range deferred {
		p.handle(do)
	}
}

func (p *process) crash() {
	if p.down {
		return
	}
	p.crashed, p.deferred = true, nil
	p.active--
	p.goDown()
	for _, d := range p.devices {
		_ = d.Close() // As a driver does, let go of all that a dead process held or had open.
	}
	for _, e := range slices.Clone(p.ends) {
		e.abandon()
	}
}

func (p *process) close() {
	if p.down {
		return
	}
	p.checkLeaks()
	p.goDown()
	p.gossip.sayLeft()
}

func (p *process) goDown() {
	p.down = true
	p.fallSilent(p.now)
}

func (p *process) wakeIn(d time.Duration) {
	p.After(d, func() {
		p.note("runs")
		p.resume()
		p.noticeCancellations()
	})
}

// suspend returns to the scheduler until the program is woken.
func (p *process) suspend() {
	if !p.yield(struct{}{}) {
		if p.waitsIn == "" {
			call, place := whereabouts()
			p.waitsIn = call + place
		}
		panic(abandoned{})
	}
}

func (p *process) sleep(d time.Duration) {
	p.wakeIn(d)
	p.suspend()
}

// Now implements env.Clock.
func (p *process) Now() time.Duration { return p.now }

// After implements env.Clock.
func (p *process) After(d time.Duration, f func()) { p.at(p.now+max(d, 0), p, f) }
