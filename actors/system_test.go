package actors

import (
	"runtime"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// NewSystem cuts down a registry that belongs to the library, which may change.
func TestASystemIsSmallAndStillFindsItsActors(t *testing.T) {
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	before := heap()
	system := NewSystem()
	if grown := int(heap() - before); grown > 256<<10 {
		t.Errorf("a system keeps %d bytes", grown)
	}
	for i := range 100 {
		echo := system.Root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
			if n, ok := ctx.Message().(int); ok {
				ctx.Respond(n)
			}
		}))
		if got, err := system.Root.RequestFuture(actor.NewPID(echo.Address, echo.Id), i, time.Minute).Result(); got != i {
			t.Fatalf("got %v, %v", got, err)
		}
	}
}
