package sim_test

import (
	"context"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/sim"
)

// These are scenarios in which the sweep has found a bug.

func TestNobodyIsToldOfEvictionFromAViewThatHoldsIt(t *testing.T) {
	atEachFrame(t, func(frame int) bool {
		// At one frame the leader has decided, and only its will says so. Rank 4 can read that, and the next leader cannot.
		majority := sim.Fault{Kind: sim.Crash, Processes: []int{0, 1, 2}, After: setUpTime, Frames: frame}
		config := sim.Config{Seed: uint64(frame), Ranks: 5, Hosts: []int{0, 0, 0, 1, 0}, Faults: []sim.Fault{majority}}
		result, err := sim.Run(config, func(ctx context.Context, g *muster.Group) error {
			sim.Sleep(ctx, setUpTime)
			_, err := g.Next(ctx)
			return err
		})
		if err != nil {
			t.Fatalf("frame %d: %v", frame, err)
		}
		return result.Faults > 0
	})
}
