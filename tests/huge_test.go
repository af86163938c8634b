package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
)

const ownMemoryLimit = 64 << 20

var hugeAllReduce = newScenario("huge-all-reduce", func(ctx context.Context, g *muster.Group) error {
	buf := payload(g.Rank(), 1<<31+8)
	if err := muster.AllReduce(ctx, g, buf, buf, muster.Sum); err != nil {
		return err
	}
	return errors.Join(checkSum(buf, g.Size()), reportOwnMemory(len(buf)))
})

var hugeGatherV = newScenario("huge-gatherv", func(ctx context.Context, g *muster.Group) error {
	const partSize = 11 << 30 / 10
	parts, err := muster.GatherV(ctx, g, payload(g.Rank(), partSize), 0)
	if err != nil {
		return err
	}
	if g.Rank() == 0 && len(parts) != g.Size() {
		return fmt.Errorf("the root got %d parts", len(parts))
	}
	for rank, part := range parts {
		if err := checkPayload(part, rank); err != nil || len(part) != partSize {
			return errors.Join(fmt.Errorf("rank %d's part, of %d bytes, is wrong", rank, len(part)), err)
		}
	}
	return reportOwnMemory((1 + len(parts)) * partSize)
})

// reportOwnMemory prints the peak resident size, shared rings included, less the caller's
// buffers. Those must all have been written, and so be resident.
func reportOwnMemory(buffers int) error {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	if _, err := fmt.Sscan(peak, &kibibytes); err != nil {
		return err
	}
	fmt.Println("own memory:", kibibytes<<10-buffers)
	return nil
}

// The huge tests run one at a time, to need no more than 7 GiB.
func TestHugeCallsAreExactInBoundedMemory(t *testing.T) {
	switch build, _ := debug.ReadBuildInfo(); {
	case os.Getenv("MUSTER_TEST_HUGE") != "1":
		t.Skip("needs 7 GiB of memory; set MUSTER_TEST_HUGE=1 to run it")
	case runtime.GOOS != "linux":
		t.Skip("reads peak memory from /proc")
	case slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}):
		t.Skip("the race detector's shadow memory would count as the rank's own")
	}
	for _, s := range []scenario{hugeAllReduce, hugeGatherV} {
		for _, transport := range transports {
			t.Run(string(s)+"/"+transport, func(t *testing.T) {
				for rank, p := range startRanks(t, 3, transport, s) {
					p.patience = 5 * time.Minute
					own, err := strconv.Atoi(p.exits(0).expect(`^own memory: (\d+)$`)[1])
					must(t, err)
					t.Logf("rank %d: %.1f MiB of its own", rank, float64(own)/(1<<20))
					if own >= ownMemoryLimit {
						t.Errorf("rank %d is over the limit of %d MiB", rank, ownMemoryLimit>>20)
					}
				}
			})
		}
	}
}
