package sim_test

import (
	"os"
	"runtime"
	"testing"

	"github.com/muster/muster/internal/sweep"
)

func TestTheSweepPasses(t *testing.T) {
	const seeds = 600 / slowdown
	endings, faults, views := map[sweep.Ending]int{}, 0, 0
	for report := range sweep.All(1, seeds, sweep.Options{}) {
		if !report.OK {
			t.Errorf("%s\nreplay: muster sim --seed %d --trace", report.Error, report.Seed)
		}
		endings[report.Ending]++
		faults, views = faults+report.Faults, views+report.Views
	}
	if endings[sweep.Finished] < seeds*9/10 || faults < 2*seeds || views < 2*seeds {
		t.Errorf("the sweep has grown soft: %d faults, %d views, and these endings: %v", faults, views, endings)
	}
}

func TestSeedsThatNeedRareTimingPass(t *testing.T) {
	for seed, timing := range map[uint64]string{
		28286: "a link breaks just as its peer's record is dropped",
		31964: "a newcomer that lacks the state enters a view that is too small",
		73234: "the second stage of a call waits on a rank that has gone on, and that the first never asked",
		93023: "an evicted member is in a view that is recovered too late",
	} {
		if report := sweep.Run(seed, sweep.Options{}); !report.OK {
			t.Errorf("%s: %s", timing, report.Error)
		}
	}
}

func TestASeedReplaysOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	hashes := map[uint64]string{}
	for _, cores := range []int{1, 8} {
		runtime.GOMAXPROCS(cores)
		for report := range sweep.All(1000, 100/slowdown, sweep.Options{}) {
			if first, seen := hashes[report.Seed]; seen && first != report.TraceHash {
				t.Errorf("seed %d has the trace hashes %s and %s", report.Seed, first, report.TraceHash)
			}
			hashes[report.Seed] = report.TraceHash
		}
	}
}

func TestHugeGroupSurvivesADeath(t *testing.T) {
	if os.Getenv("MUSTER_TEST_HUGE") == "" {
		t.Skip("needs over a gigabyte; set MUSTER_TEST_HUGE=1")
	}
	report := sweep.Run(1, sweep.Options{Ranks: 1024})
	if report.Ending != sweep.Finished || report.Faults != 1 || report.Views != 2 {
		t.Fatalf("%+v", report)
	}
	t.Logf("%s: %d frames", report.Plan, report.Frames)
}
