package sim_test

import (
	"context"
	"testing"
	"time"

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

func TestANewcomerThatIsEvictedFromTooSmallAViewStillJoins(t *testing.T) {
	config := sim.Config{Ranks: 3, Member: muster.Config{MinSize: 3, MaxSize: 3}, Faults: []sim.Fault{
		{Kind: sim.Crash, Processes: []int{1, 2}, After: time.Second},
		{Kind: sim.Spare, Processes: []int{0}, After: 2 * time.Second},
		{Kind: sim.Pause, Processes: []int{3}, After: 5 * time.Second, For: time.Minute},
		{Kind: sim.Spare, Processes: []int{0}, After: 6 * time.Second},
	}}
	_, err := sim.Run(config, func(ctx context.Context, g *muster.Group) (err error) {
		if sim.Process(ctx) < 3 {
			sim.Sleep(ctx, 1500*time.Millisecond)
			if g, err = g.Next(ctx); err != nil {
				return err
			}
		}
		return muster.Barrier(ctx, g)
	})
	if err != nil {
		t.Fatal(err)
	}
}
