package sim_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/sim"
)

func workload(ctx context.Context, g *muster.Group) error {
	data := make([]float32, 1000)
	for range 3 {
		data[0]++
		if err := muster.AllReduce(ctx, g, data, data, muster.Sum); err != nil {
			return err
		}
	}
	_, err := muster.GatherV(ctx, g, data[:g.Rank()*100], 1)
	return err
}

func TestASeedDecidesTheTrace(t *testing.T) {
	hashes, traces := map[uint64]bool{}, map[string]bool{}
	const seeds = 30
	for seed := range uint64(seeds) {
		var text [2]strings.Builder
		var results [2]sim.Result
		for i := range results {
			var err error
			config := sim.Config{Seed: seed, Ranks: 5, RanksPerHost: 2, Member: muster.Config{ChunkSize: 256}, Trace: &text[i]}
			if results[i], err = sim.Run(config, workload); err != nil {
				t.Fatal(err)
			}
		}
		if results[0] != results[1] || text[0].String() != text[1].String() {
			t.Fatalf("seed %d ran in two ways: %+v", seed, results)
		}
		hashes[results[0].TraceHash], traces[text[0].String()] = true, true
	}
	if len(hashes) != seeds || len(traces) != seeds {
		t.Fatalf("%d seeds gave %d hashes and %d traces", seeds, len(hashes), len(traces))
	}
}

func TestAStragglerIsWaitedFor(t *testing.T) {
	result, err := sim.Run(sim.Config{Ranks: 4}, func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 0 {
			sim.Sleep(ctx, 40*time.Minute)
		}
		if err := muster.Barrier(ctx, g); err != nil || sim.Now(ctx) < 40*time.Minute {
			return fmt.Errorf("left the barrier at %v with %w", sim.Now(ctx), err)
		}
		return nil
	})
	if err != nil || result.Frames > 100 {
		t.Fatalf("%d frames, %v", result.Frames, err)
	}
}

func TestABarrierNeedsLogNLinks(t *testing.T) {
	const ranks, logRanks = 256, 8
	result, err := sim.Run(sim.Config{Ranks: ranks, RanksPerHost: 1}, func(ctx context.Context, g *muster.Group) error {
		return muster.Barrier(ctx, g)
	})
	if perRank := 2 * result.Links / ranks; err != nil || perRank > logRanks {
		t.Fatalf("%d links a rank, %v", perRank, err)
	}
}
