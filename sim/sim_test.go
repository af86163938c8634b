package sim_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/bench"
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

func TestABarrierNeedsLogNLinks(t *testing.T) {
	const ranks, logRanks = 256, 8
	result, err := sim.Run(sim.Config{Ranks: ranks, RanksPerHost: 1}, func(ctx context.Context, g *muster.Group) error {
		return muster.Barrier(ctx, g)
	})
	if perRank := 2 * result.Links / ranks; err != nil || perRank > logRanks {
		t.Fatalf("%d links a rank, %v", perRank, err)
	}
}

func wantError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got error %v, want one with %q", err, text)
		}
	}
}

func TestAHangSaysWhoWaitsWhere(t *testing.T) {
	_, err := sim.Run(sim.Config{Ranks: 3, Limit: time.Hour}, func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 1 {
			sim.Sleep(ctx, 2*time.Hour)
		}
		return muster.Barrier(ctx, g)
	})
	wantError(t, err, "limit of 1h", "process 0, 2 in muster.Barrier, at sim_test.go:", "process 1 in sim.Sleep")
}

func TestABadConfigIsRefused(t *testing.T) {
	for text, config := range map[string]sim.Config{
		"needs 1 to":          {},
		"a host for each":     {Ranks: 2, Hosts: []int{0}},
		"a bit a second":      {Ranks: 2, Network: &sim.Network{}},
		"no fault of the":     {Ranks: 2, Faults: []sim.Fault{{Kind: "flood", Processes: []int{0}}}},
		"more processes":      {Ranks: 2, Faults: []sim.Fault{{Kind: sim.Reset, Processes: []int{0}}}},
		"a time to last":      {Ranks: 2, Faults: []sim.Fault{{Kind: sim.Pause, Processes: []int{0}}}},
		"only 2 have started": {Ranks: 2, Faults: []sim.Fault{{Kind: sim.Crash, Processes: []int{2}}}},
	} {
		_, err := sim.Run(config, workload)
		wantError(t, err, text)
	}
}

// Each fault strikes between two barriers. What follows shows that it did what it says.
func TestEachFaultHasItsEffect(t *testing.T) {
	for _, c := range []struct {
		sim.Fault
		// size is that of the next view, or zero if the barrier succeeds, which takes at least so long.
		size  int
		takes time.Duration
	}{
		{Fault: sim.Fault{Kind: sim.Crash, Processes: []int{2}}, size: 2},
		{Fault: sim.Fault{Kind: sim.Pause, Processes: []int{2}, For: 3 * time.Second}, takes: 3 * time.Second},
		{Fault: sim.Fault{Kind: sim.Pause, Processes: []int{2}, For: time.Minute}, size: 2},
		{Fault: sim.Fault{Kind: sim.Partition, Processes: []int{2}, For: 3 * time.Second}, takes: 3 * time.Second},
		{Fault: sim.Fault{Kind: sim.OneWay, Processes: []int{2}, For: time.Minute}, size: 2},
		{Fault: sim.Fault{Kind: sim.Stall, Processes: []int{0, 1, 2}, For: 9 * time.Second}, takes: 9 * time.Second},
		{Fault: sim.Fault{Kind: sim.Reset, Processes: []int{0, 1, 2}}, size: 3},
	} {
		_, err := sim.Run(sim.Config{Ranks: 3, RanksPerHost: 1}, func(ctx context.Context, g *muster.Group) error {
			if err := muster.Barrier(ctx, g); err != nil {
				return err
			}
			sim.Sleep(ctx, time.Second-sim.Now(ctx))
			if g.Rank() == 0 {
				sim.Inject(ctx, c.Fault)
			}
			sim.Sleep(ctx, time.Millisecond)
			size := 0
			if muster.Barrier(ctx, g) != nil {
				next, _ := g.Next(ctx)
				size = next.Size()
			}
			if g.Rank() == 0 && (size != c.size || sim.Now(ctx) < time.Second+c.takes) {
				t.Errorf("%+v: %d go on at %v", c.Fault, size, sim.Now(ctx))
			}
			return nil
		})
		if err != nil {
			t.Errorf("%+v: %v", c.Fault, err)
		}
	}
}

func TestAnInjectedPanicFailsACall(t *testing.T) {
	aborted := 0
	for seed := range uint64(10) {
		_, err := sim.Run(sim.Config{Seed: seed, Ranks: 3}, func(ctx context.Context, g *muster.Group) error {
			if g.Rank() == 1 {
				sim.Inject(ctx, sim.Fault{Kind: sim.Panic, Processes: []int{1}})
			}
			if abort, ok := errors.AsType[*muster.AbortError](workload(ctx, g)); ok && abort.Rank == 1 && strings.Contains(abort.Reason, "panic") {
				aborted++
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if aborted == 0 {
		t.Error("no rank heard of a panic")
	}
}

func TestTheTimelineIsChromesFormat(t *testing.T) {
	var out bytes.Buffer
	fault := sim.Fault{Kind: sim.Pause, Processes: []int{1}, Frames: 8, For: time.Second}
	if _, err := sim.Run(sim.Config{Ranks: 2, Faults: []sim.Fault{fault}, Timeline: &out}, workload); err != nil {
		t.Fatal(err)
	}
	var timeline struct {
		TraceEvents []struct {
			Name, Ph string
			Dur      float64
		}
	}
	if err := json.Unmarshal(out.Bytes(), &timeline); err != nil {
		t.Fatal(err)
	}
	calls, longest, faults := 0, 0.0, 0
	for _, e := range timeline.TraceEvents {
		if e.Name == "muster.AllReduce" && e.Ph == "X" {
			calls, longest = calls+1, max(longest, e.Dur)
		} else if strings.HasPrefix(e.Name, "fault") {
			faults++
		}
	}
	if calls != 6 || longest < 1e6 || faults != 2 {
		t.Errorf("%d all-reduces, the longest of %v µs, and %d marks of faults", calls, longest, faults)
	}
}

// The times are those that benchmarks/shaped has measured, for an eighth of its size.
func TestAPredictionIsNearTheMeasuredTime(t *testing.T) {
	for rails, measured := range map[int]time.Duration{1: 564 * time.Millisecond / 8, 2: 283 * time.Millisecond / 8} {
		network := &sim.Network{Latency: 25 * time.Microsecond, BitsPerSecond: 1e9}
		p, err := bench.Predict(sim.Config{Ranks: 8, RanksPerHost: 4, Network: network, Member: muster.Config{Rails: rails}}, "allreduce", 8<<20)
		if err != nil || math.Abs(p.Micros/float64(measured.Microseconds())-1) > 0.2 {
			t.Errorf("on %d links, predicted %v µs and measured %v: %v", rails, p.Micros, measured, err)
		}
	}
}
