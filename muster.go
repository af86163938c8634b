// Package muster runs collective operations across a group of processes.
//
// Each process calls [Join], then the same collectives in the same order, then
// [Group.Close]:
//
//	g, err := muster.Join(ctx, muster.FromEnv())
//	...
//	defer g.Close()
//	err = muster.AllReduce(ctx, g, gradients, gradients, muster.Avg)
//
// A call is right or returns an error, and the error names the ranks at fault. Every
// rank gets the same bits. Once a call returns, nothing touches its buffers; after an
// error, dst is undefined and the group can still be used. When a member dies,
// [Group.Next] gives the group of the survivors, and [RunSteps] does that for a whole job.
package muster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/gateway"
	"github.com/muster/muster/internal/host"
)

// Group is the set of ranks that calls run across. It is safe for concurrent use.
type Group struct {
	actor   *actors.Group
	member  *member
	closing sync.Once
}

// Join finds the other members and returns once all have agreed on their ranks.
// If the group is running already and [Config.MaxSize] is set, it returns once this
// member has been let in. The context bounds only the wait.
func Join(ctx context.Context, config Config) (*Group, error) {
	host.ReportJoin(config.joinBox, host.Joining)
	g, err := join(ctx, config)
	if errors.Is(err, ErrEnded) {
		host.ReportJoin(config.joinBox, host.TooLate)
	}
	if err != nil {
		return nil, fmt.Errorf("muster: cannot join: %w", err)
	}
	host.ReportJoin(config.joinBox, host.Joined)
	return g, nil
}

func join(ctx context.Context, config Config) (*Group, error) {
	if ctx == nil {
		return nil, errNoContext
	}
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	world := env.From(ctx)
	if world != nil {
		config.Size, config.Listen = world.Size, world.Self.Address
	}
	options, err := config.hostOptions()
	if err != nil {
		return nil, err
	}
	tuning, err := config.tuning()
	if err != nil {
		return nil, err
	}
	limit := cmp.Or(config.JoinTimeout, DefaultJoinTimeout)
	if world == nil {
		limited, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w after %v", context.DeadlineExceeded, limit))
		defer cancel()
		if world, err = host.Start(limited, options); err != nil {
			return nil, err
		}
		if config.MaxSize == 0 { // Otherwise the member may be a spare, which has no limit.
			ctx = limited
		}
	}
	if config.OnListen != nil {
		config.OnListen(world.Self.Address)
	}
	m := &member{history: gateway.NewHistory(), served: world.Clients != nil, system: config.ActorSystem, fronts: make(map[*Group]*gateway.Front)}
	g, err := m.wrap(actors.Join(ctx, world, actors.Config{
		Job: config.Job, Settings: tuning, Hierarchy: config.Hierarchy, Devices: slices.Clone(config.Devices),
		MinSize: config.MinSize, MaxSize: config.MaxSize, AllowMinority: config.AllowMinority,
		JoinTimeout: limit, CloseTimeout: cmp.Or(config.CloseTimeout, DefaultCloseTimeout), Log: config.Logger,
	}))
	if err == nil && m.served {
		m.server = gateway.Serve(m.history, world.Clients, world.Self, config.Serve, config.Logger)
	}
	return g, err
}

var (
	errNoContext = fmt.Errorf("%w: the context is nil", ErrInvalid)
	errNoGroup   = fmt.Errorf("%w: the group is nil, or did not come from Join", ErrInvalid)
)

func (g *Group) check(ctx context.Context) error {
	switch {
	case g == nil || g.actor == nil:
		return errNoGroup
	case ctx == nil:
		return errNoContext
	}
	return nil
}

// Address returns where other members, and clients, reach this one.
func (g *Group) Address() string { return g.actor.Address() }

// Rank returns this member's index in the group.
func (g *Group) Rank() int { return g.actor.Rank() }

// Size returns the number of ranks.
func (g *Group) Size() int { return g.actor.Size() }

// Topology returns where the ranks run: Hosts lists the ranks of each host. It must not be changed.
func (g *Group) Topology() *algorithms.Topology { return g.actor.Topology() }

// Split divides the group by color, and returns this rank's part, in which ranks are
// ordered by key and then by their rank here. Every rank calls it, in its place among the
// ordered calls. A rank with a negative color gets nil. All groups share the same links.
func (g *Group) Split(ctx context.Context, color, key int) (*Group, error) {
	if err := g.check(context.Background()); err != nil {
		return nil, err
	}
	return g.member.wrap(g.actor.Split(ctx, color, key))
}

// Subgroup returns the group of the ranks listed, in that order. Only they need to call
// it; any other rank gets nil at once.
func (g *Group) Subgroup(ctx context.Context, ranks []int) (*Group, error) {
	if err := g.check(context.Background()); err != nil {
		return nil, err
	}
	return g.member.wrap(g.actor.Subgroup(ctx, ranks))
}

// Close waits for this rank's unfinished calls on the group. For the whole group of any
// view, old or new, it also closes every other group, waits until peers hold all that this
// rank has sent them, and leaves. So a rank that finishes first never fails a slower one.
//
// Close gives up after Config.CloseTimeout. Calling it again returns the same result,
// and calling it on nil does nothing.
func (g *Group) Close() error {
	if g == nil || g.actor == nil {
		return nil
	}
	err := g.actor.Close()
	g.closing.Do(func() { g.member.closed(g) })
	return err
}
