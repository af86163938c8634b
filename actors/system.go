package actors

import (
	"log/slog"

	"github.com/asynkron/protoactor-go/actor"
)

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
