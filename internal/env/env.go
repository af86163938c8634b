// Package env is the seam between the protocols and the world. Production and the
// simulator each supply a World, and the same actors run in both.
//
// Unless its comment says otherwise, a method is called, and calls back, on the
// rank's executor. Nothing here needs a lock.
package env

import (
	"context"
	"net"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/messages"
)

// World is everything outside one member.
type World struct {
	Self *messages.Member
	// Size is the number of members in the first view.
	Size      int
	Mailbox   actor.MailboxProducer
	Runner    Runner
	Clock     Clock
	Network   Network
	Discovery Discovery
	Memory    Memory
	NewThread func() Thread
	// Clients yields authenticated connections from other processes, if the world has any.
	Clients <-chan net.Conn
	// Close frees the world once its actors have stopped. It is not called on the executor.
	Close func()
}

// Clock is the only source of time for protocols.
type Clock interface {
	// Now counts from the start of the world. Only metrics read it.
	Now() time.Duration
	// After calls f once d has passed. With d zero, the links get one turn first.
	After(d time.Duration, f func())
}

// Memory makes regions that other members on the host can read. A member numbers its own, and a handle is the world's name for one.
type Memory interface {
	Alloc(serial uint64, size int) (region []byte, handle int, err error)
	Free(region []byte, handle int) error
	Map(owner *messages.Member, serial uint64, handle int) ([]byte, error)
	Unmap(region []byte)
}

// Thread runs what may block, or must stay on one OS thread.
type Thread interface {
	// Poll calls try on the thread, again and again until it returns true, and then done on the executor.
	Poll(try func() bool, done func())
	// Close calls last on the thread, and ends it. It is not called on the executor.
	Close(last func())
}

// Discovery finds members, and notices silent ones.
type Discovery interface {
	// Start begins the search.
	Start(DiscoveryHandler)
	// Settle takes each view that this member learns of, whether or not it is in it, before
	// anyone else is told. It records the view as the member's will, which others get when
	// the member leaves or exits. Any of the view's members that is silent is reported anew.
	Settle(*messages.View)
	// Exited reports whether a member on this host is known to have exited, and its will, or zero if that is unknown.
	// A will is known if the member was alive when it was found, settled on or asked about.
	Exited(*messages.Member) (will uint64, exited bool)
	// Obstacle says what keeps the search from going on, if anything does.
	Obstacle() error
}

// DiscoveryHandler hears from a Discovery.
type DiscoveryHandler interface {
	// Seeded says that a seed has answered, or that there is none, and whether the group is
	// running already. It comes before the members that are found through the seed, and may repeat.
	// In an open group that is not running, real gossip tells only the member that is to propose the first view.
	Seeded(running bool)
	Found(*messages.Member)
	// Silent can be wrong.
	Silent(id string)
	// Left may be lost on its way, and Silent then follows.
	Left(id string, will uint64)
	// Refused reports an obstacle that waiting cannot remove.
	Refused(error)
}

type worldKey struct{}

// With returns a context under which a member joins in w, not in the real world.
func With(ctx context.Context, w *World) context.Context {
	return context.WithValue(ctx, worldKey{}, w)
}

// From returns the world that With put in ctx, or nil.
func From(ctx context.Context) *World {
	w, _ := ctx.Value(worldKey{}).(*World)
	return w
}
