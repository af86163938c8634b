package muster_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/sim"
)

// Each call stages other values in the same slots, whether or not the one before was read.
func TestStagedChunksGiveRightResultsOrErrorsUnderFaults(t *testing.T) {
	const ranks, n = 3, 3 * (128 << 10) / 4
	var trace lineCounter
	succeeded, failed := 0, 0
	for seed := uint64(0); seed < 30; seed += slowdown {
		fault := sim.Fault{Kind: []sim.Kind{sim.Pause, sim.Crash}[seed%2], Processes: []int{1}, Frames: 20 + 2*int(seed), For: time.Second}
		config := sim.Config{Seed: seed, Ranks: ranks, RanksPerHost: ranks, Faults: []sim.Fault{fault}, Trace: &trace}
		_, err := sim.Run(config, func(ctx context.Context, g *muster.Group) error {
			for round := range int32(8) {
				hurried, cancel := sim.WithTimeout(ctx, 100*time.Millisecond)
				call, want := pick(g, 0, context.Context(cancelled{hurried}), ctx), round+1
				data := slices.Repeat([]int32{want + int32(g.Rank())}, n)
				var err error
				if round%2 == 0 {
					err = muster.Broadcast(call, g, data, 0, muster.Algorithm("star"))
				} else {
					err, want = muster.AllReduce(call, g, data, data, muster.Sum, muster.Algorithm("direct")), ranks*(want+1)
				}
				if cancel(); err != nil {
					failed++
				} else if succeeded++; slices.Min(data) != want || slices.Max(data) != want {
					return fmt.Errorf("round %d gave %d to %d, want %d", round, slices.Min(data), slices.Max(data), want)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
	if succeeded == 0 || failed == 0 || trace.pulled == 0 {
		t.Fatalf("%d calls succeeded, %d failed, and %d chunks were pulled", succeeded, failed, trace.pulled)
	}
}
