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

// Discovery finds members, and notices silent ones.
type Discovery interface {
	// Start begins the search.
	Start(DiscoveryHandler)
	// Settle ends the search, once a view is agreed. Reports of silence go on.
	// When the world closes, it tells the members of that view that this one has left.
	Settle(*messages.View)
	// Obstacle says what keeps the search from going on, if anything does.
	Obstacle() error
}

// DiscoveryHandler hears from a Discovery.
type DiscoveryHandler interface {
	Found(*messages.Member)
	Silent(id string)
	// Left may be lost on its way, and Silent then follows.
	Left(id string)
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
