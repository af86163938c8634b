package membership

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/muster/muster/internal/transport"
	"github.com/muster/muster/messages"
)

// This is how Gossip finds members: through the seeds, and again after it has lost them.

func (g *Gossip) search() {
	ctx := g.network.ctx
	for wait := firstRetry; ; wait = min(wait*3/2, lastRetry) {
		g.joinSeeds(ctx)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		case <-g.settled:
			g.joinSeeds(ctx) // Members can watch only those that they have heard of.
			return
		}
	}
}

// mend looks for one of the view's members that gossip does not know to be alive, and reports it if that fails.
func (g *Gossip) mend() {
	ctx := g.network.ctx
	for round := 1; ; round++ {
		select {
		case <-time.After(mendEvery):
		case <-ctx.Done():
			return
		}
		view := g.view.Load()
		absent := slices.DeleteFunc(slices.Clone(view.Members), g.isAlive)
		rank, endpoint := RankOf(view, g.self.Id), g.network.endpoint
		endpoint.Inviting.Store(endpoint.MaxSize > 0 && 2*len(absent) <= len(view.Members))
		if len(absent) > 0 {
			m := absent[rand.IntN(len(absent))]
			g.crew.start(func() {
				if _ = g.tradeState(m.Address); !g.isAlive(m) {
					g.tell(func() { g.handler.Silent(m.Id) })
				}
			})
		}
		if round%seedEvery == 0 && (rank < knocks && endpoint.MaxSize > 0 || len(absent) > 0) {
			g.crew.start(func() { g.joinSeeds(ctx) })
		}
	}
}

func (g *Gossip) isAlive(m *messages.Member) bool {
	_, alive := g.alive.Load(m.Id)
	return alive
}

func (g *Gossip) joinSeeds(ctx context.Context) {
	var obstacles []error
	var answering []string
	refusals := 0
	for _, seed := range g.seeds {
		addresses, err := g.join(ctx, seed)
		if answering = append(answering, addresses...); err != nil {
			obstacles = append(obstacles, fmt.Errorf("seed %s: %w", seed, err))
			if _, refused := errors.AsType[transport.Refusal](err); refused {
				refusals++
			}
		}
	}
	// A seed that refuses may be left over from another job, so give up only if no other can help.
	hopeless, answered := refusals > 0 && refusals == len(g.seeds), len(obstacles) < max(1, len(g.seeds))
	running := g.network.endpoint.Running.Load()
	seeded := answered && (running || g.mayFound(ctx, answering))
	g.tell(func() {
		if g.obstacle = errors.Join(obstacles...); hopeless {
			g.handler.Refused(g.obstacle)
		} else if seeded {
			g.handler.Seeded(running)
		}
	})
}

// mayFound asks the seed that all members would pick, once this one knows enough of them for a view.
func (g *Gossip) mayFound(ctx context.Context, seeds []string) bool {
	endpoint, seed := g.network.endpoint, ""
	if len(seeds) > 0 {
		seed = slices.Min(seeds)
	}
	return endpoint.MaxSize == 0 || g.list.NumMembers() >= endpoint.Size && endpoint.MayFound(ctx, seed)
}

// join resolves a seed anew and joins each of its addresses. It succeeds if one does.
func (g *Gossip) join(ctx context.Context, seed string) (joined []string, err error) {
	host, port, err := net.SplitHostPort(seed)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupHost(ctx, host)
	for _, ip := range ips {
		address := net.JoinHostPort(ip, port)
		failure := g.tradeState(address)
		if failure == nil {
			joined = append(joined, address)
		}
		if _, refused := errors.AsType[transport.Refusal](err); !refused {
			err = failure
		}
	}
	if joined != nil {
		return joined, nil
	}
	return nil, err
}

// tradeState swaps all that is known of the members with one of them, over TCP.
func (g *Gossip) tradeState(address string) error {
	return g.network.explain(address, func(address string) error {
		_, err := g.list.Join([]string{address})
		return err
	})
}
