package actors

import (
	"log/slog"
	"sync"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/eventstream"
	cmap "github.com/orcaman/concurrent-map"
)

// NewSystem returns an actor system that is small, and logs nothing.
func NewSystem() *actor.ActorSystem {
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler) // The library would log payloads.
	}))
	// A rank has few actors, and the registry's other 1,023 shards take 3 MB.
	system.ProcessRegistry.LocalPIDs = oneShard(system.ProcessRegistry.LocalPIDs.LocalPIDs[0])
	return system
}

func oneShard(shard cmap.ConcurrentMap) *actor.SliceMap {
	return &actor.SliceMap{LocalPIDs: []cmap.ConcurrentMap{shard}}
}

var modelSystem = sync.OnceValue(NewSystem)

// newPrivateSystem saves the millisecond that the library takes to make those shards, which
// would be most of a simulated run. It copies a model, and replaces all that changes but the
// signal to shut down. So such a system is never handed out, and never shut down.
func newPrivateSystem() *actor.ActorSystem {
	system := new(*modelSystem())
	system.ProcessRegistry = &actor.ProcessRegistryValue{ActorSystem: system, Address: system.Address(), LocalPIDs: oneShard(cmap.New())}
	system.Root, system.Guardians = actor.NewRootContext(system, actor.EmptyMessageHeader), actor.NewGuardians(system)
	system.EventStream = eventstream.NewEventStream()
	system.DeadLetter = actor.NewDeadLetter(system)
	return system
}
