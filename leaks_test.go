package muster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/sim"
)

type usage struct{ heap, goroutines, descriptors int }

func measureUsage() usage {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	descriptors, _ := os.ReadDir("/dev/fd")
	return usage{int(memory.HeapAlloc), runtime.NumGoroutine(), len(descriptors)}
}

func TestTenThousandSubgroupsLeaveNothingBehind(t *testing.T) {
	const rounds = 10_000 / slowdown
	live(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		var before usage
		for round := range rounds {
			sub, err := g.Split(ctx, 0, (g.Rank()+round)%3)
			if err != nil {
				return err
			}
			doomed, cancel := context.WithCancel(ctx)
			var work muster.Work
			_ = sumOf[int](doomed, sub, 1+round%500, muster.Async(&work))
			if round%10 == 0 && g.Rank() == round%3 {
				cancel()
			}
			if err := work.Wait(); err != nil && round%10 != 0 {
				cancel()
				return err
			}
			if cancel(); sub.Close() != nil {
				return sub.Close()
			}
			if round == rounds/5 { // The flight record and the pools have filled by now.
				before = measureUsage()
			}
		}
		// Gossip opens a connection, and starts a goroutine, now and then.
		after := measureUsage()
		if after.heap > before.heap+1<<20 || after.goroutines > before.goroutines+10 || after.descriptors > before.descriptors+6 {
			return fmt.Errorf("usage grew from %+v to %+v", before, after)
		}
		return muster.Barrier(ctx, g)
	})
}

func TestAGroupLeavesNoDescriptorOpen(t *testing.T) {
	use := func() {
		throughEachDoor(t, 3, func(_ context.Context, _ *muster.Group, d door) error {
			_, err := post(d, sumRequest(make([]int32, 100_000)...))()
			return err
		})
	}
	use() // The runtime opens a few of its own.
	before := measureUsage()
	if use(); measureUsage().descriptors > before.descriptors {
		t.Fatalf("usage grew from %+v to %+v", before, measureUsage())
	}
}

func TestHugeABarrierOf1024RanksNeedsLogNLinks(t *testing.T) {
	needsHuge(t)
	const ranks, logRanks = 1024, 10
	result, err := sim.Run(sim.Config{Ranks: ranks, RanksPerHost: 8}, func(ctx context.Context, g *muster.Group) error {
		return muster.Barrier(ctx, g)
	})
	if perRank := 2 * result.Links / ranks; err != nil || perRank > logRanks+1 {
		t.Fatal(errors.Join(err, fmt.Errorf("%d links a rank", perRank)))
	}
}
