package tests

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"runtime"
	"testing"

	"github.com/muster/muster"
)

var reportRings = newScenario("report-rings", func(ctx context.Context, g *muster.Group) error {
	if err := muster.Barrier(ctx, g); err != nil {
		return err
	}
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return err
	}
	fmt.Println("rings:", bytes.Contains(maps, []byte("memfd:muster-link")))
	return muster.Barrier(ctx, g) // A link goes when its peer does.
})

// Without this, a silent fallback would leave the other tests running on TCP twice.
func TestRanksUseTheTransportAskedFor(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has shared-memory links")
	}
	t.Parallel()
	overTransports(t, func(t *testing.T, transport string) {
		for _, p := range startRanks(t, 2, transport, reportRings) {
			p.exits(0).expect(fmt.Sprint("^rings: ", transport == "shm"))
		}
	})
}
