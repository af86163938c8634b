package sim

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/executor"
	"github.com/muster/muster/membership"
	"github.com/muster/muster/messages"
)

// rank is one member's world. Its program is a coroutine.
type rank struct {
	*simulation
	index    int
	member   *messages.Member
	executor executor.Executor

	resume   func() (struct{}, bool)
	yield    func(struct{}) bool
	stop     func()
	awaited  *env.Ticket
	returned bool
	err      error

	accept         func(from string, rail int, l env.Link) env.LinkHandler
	discovery      env.DiscoveryHandler
	settled, ended bool
	will           uint64
}

const (
	startDelay  = time.Millisecond
	wakeDelay   = time.Microsecond
	gossipDelay = 200 * time.Microsecond
	coresOfHost = 16
)

func (s *simulation) addRank(index, host int) {
	s.ranks = append(s.ranks, &rank{simulation: s, index: index, member: &messages.Member{
		Id: fmt.Sprint(index), Address: fmt.Sprintf("host-%d:%d", host, index), Rank: new(int32(index)),
		Host: uint64(host), Process: uint64(index), Cores: coresOfHost, SharedMemory: true,
	}})
}

// abandoned unwinds a program that is still waiting when the run is over.
type abandoned struct{}

func (r *rank) start(config muster.Config, program func(context.Context, *muster.Group) error) {
	ctx := env.With(context.WithValue(context.Background(), rankKey{}, r), &env.World{
		Self: r.member, Size: len(r.ranks), Mailbox: r.executor.Mailbox,
		Runner: runner{r}, Clock: r, Network: network{r}, Discovery: discovery{r}, Close: r.close,
	})
	r.resume, r.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if value := recover(); value != nil && value != (abandoned{}) {
				panic(value)
			}
		}()
		r.yield = yield
		g, err := muster.Join(ctx, config)
		if err == nil {
			err = errors.Join(program(ctx, g), g.Close())
		}
		r.err, r.returned, r.simulation.ended = err, true, r.now
		r.note("returns")
	})
	r.wakeIn(r.delay(startDelay))
}

func (r *rank) wakeIn(d time.Duration) {
	r.After(d, func() {
		r.note("runs")
		r.resume()
		r.noticeCancellations()
	})
}

func (r *rank) pause() {
	if !r.yield(struct{}{}) {
		panic(abandoned{})
	}
}

func (r *rank) sleep(d time.Duration) {
	r.wakeIn(d)
	r.pause()
}

// Now implements env.Clock.
func (r *rank) Now() time.Duration { return r.now }

// After implements env.Clock.
func (r *rank) After(d time.Duration, f func()) { r.at(r.now+max(d, 0), r, f) }

// runner is a rank's env.Runner.
type runner struct{ *rank }

const finished = 1

// watch is an unfinished ticket whose context can end.
type watch struct {
	ctx    context.Context
	ticket *env.Ticket
	rank   *rank
}

func (r runner) Start(ctx context.Context, t *env.Ticket) {
	t.State.Store(0)
	if ctx.Done() != nil {
		r.watched = append(r.watched, watch{ctx, t, r.rank})
	}
	t.Task.Begin()
}

func (r runner) Run(ctx context.Context, t *env.Ticket) bool {
	r.Start(ctx, t)
	r.Wait(t)
	return ctx.Err() == nil
}

func (r runner) Wait(t *env.Ticket) {
	if t.State.Load() != finished {
		r.awaited = t
		r.pause()
	}
}

func (r runner) Poll(t *env.Ticket) bool {
	r.sleep(r.delay(wakeDelay))
	return t.State.Load() == finished
}

func (runner) Advance() {}

func (r runner) Finish(t *env.Ticket) {
	t.State.Store(finished)
	r.watched = slices.DeleteFunc(r.watched, func(w watch) bool { return w.ticket == t })
	if r.awaited == t {
		r.awaited = nil
		r.wakeIn(r.delay(wakeDelay))
	}
}

// noticeCancellations follows anything that may have ended a context.
func (s *simulation) noticeCancellations() {
	s.watched = slices.DeleteFunc(s.watched, func(w watch) bool {
		if w.ctx.Err() == nil {
			return false
		}
		w.rank.After(0, func() {
			if w.ticket.State.Load() != finished {
				w.ticket.Task.Cancel()
			}
		})
		return true
	})
}

// discovery stands in for gossip, which is not deterministic. Each rank hears of
// those that started before it, and now and then of one that starts later.
type discovery struct{ *rank }

func (d discovery) Start(h env.DiscoveryHandler) {
	d.discovery = h
	var known []*messages.Member
	for _, other := range d.ranks {
		if other.discovery != nil {
			known = append(known, other.member)
			if d.random.IntN(len(d.ranks)) < 2 {
				other.introduce(d.member)
			}
		}
	}
	h.Seeded(false)
	d.introduce(known...)
}

func (r *rank) introduce(members ...*messages.Member) {
	r.After(r.delay(gossipDelay), func() {
		for _, m := range members {
			if !r.settled {
				r.discovery.Found(m)
			}
		}
	})
}

func (d discovery) Settle(v *messages.View)              { d.settled, d.will = true, membership.WillOf(v) }
func (discovery) Exited(*messages.Member) (uint64, bool) { return 0, false }
func (d discovery) Obstacle() error                      { return nil }

func (r *rank) close() {
	r.ended = true
	for _, other := range r.ranks {
		if other.discovery != nil && !other.ended {
			other.After(r.delay(gossipDelay), func() { other.discovery.Left(r.member.Id, r.will) })
		}
	}
}
