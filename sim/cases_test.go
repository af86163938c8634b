package sim_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/sim"
)

// diary is the state of a run of steps: who took part in each.
type diary struct {
	steps    []string
	prepared string
	// during, if set, is called at the start of each step's work.
	during func(ctx context.Context, g *muster.Group) error
	// saving, if set, is called when this member gives its state away.
	saving func()
}

func (d *diary) run(ctx context.Context, g *muster.Group, steps int) (*muster.Group, error) {
	return muster.RunSteps(ctx, g, muster.Steps{
		Done: func() bool { return len(d.steps) == steps },
		Work: func(ctx context.Context, g *muster.Group) error {
			if d.during != nil {
				if err := d.during(ctx, g); err != nil {
					return err
				}
			}
			processes := make([]int64, g.Size())
			err := muster.AllGather(ctx, g, processes, []int64{int64(sim.Process(ctx))})
			d.prepared = fmt.Sprint(processes)
			return err
		},
		Commit: func() { d.steps = append(d.steps, d.prepared) },
		Save: func() ([]byte, error) {
			if d.saving != nil {
				d.saving()
			}
			return []byte(strings.Join(d.steps, ",")), nil
		},
		Load: func(saved []byte) error {
			d.steps = strings.FieldsFunc(string(saved), func(r rune) bool { return r == ',' })
			return nil
		},
	})
}

// agree checks that each diary is the start of the longest, and returns that.
func agree(t *testing.T, diaries []diary) []string {
	t.Helper()
	longest := slices.MaxFunc(diaries, func(a, b diary) int { return len(a.steps) - len(b.steps) }).steps
	for process, d := range diaries {
		if !slices.Equal(d.steps, longest[:len(d.steps)]) {
			t.Fatalf("process %d committed %v, and another %v", process, d.steps, longest)
		}
	}
	return longest
}

// setUpTime is more than joining takes.
const setUpTime = time.Second

func crash(process, frame int) sim.Fault {
	return sim.Fault{Kind: sim.Crash, Processes: []int{process}, Frames: frame}
}

// atEachFrame calls try for each of a process's frames, until the fault comes too late to strike.
func atEachFrame(t *testing.T, try func(frame int) (struck bool)) {
	t.Helper()
	frame := 1
	for try(frame) {
		frame += slowdown
	}
	if frame == 1 {
		t.Fatal("the fault never struck")
	}
}

func TestSurvivorsNameARankThatDiesAtAnyFrame(t *testing.T) {
	const ranks = 4
	for victim := range ranks {
		atEachFrame(t, func(frame int) bool {
			var views []muster.View
			completed, failed := make([]uint64, ranks), false
			config := sim.Config{Seed: uint64(frame), Ranks: ranks, RanksPerHost: 1, Member: muster.Config{ChunkSize: 64}}
			_, err := sim.Run(config, func(ctx context.Context, g *muster.Group) (err error) {
				if sim.Sleep(ctx, setUpTime); g.Rank() == victim {
					sim.Inject(ctx, crash(victim, frame))
				}
				for data := make([]int32, 40); err == nil; {
					if err = muster.AllReduce(ctx, g, data, data, muster.Sum); err == nil {
						completed[g.Rank()]++
					}
				}
				if lost, ok := errors.AsType[*muster.PeerLostError](err); !ok || !slices.Equal(lost.Ranks, []int{victim}) {
					return err
				}
				failed = failed || completed[g.Rank()] < 3
				g, err = g.Next(ctx)
				views = append(views, g.View())
				return errors.Join(err, muster.Barrier(ctx, g))
			})
			if err != nil || len(views) != ranks-1 {
				t.Fatalf("rank %d dies at frame %d: %d views, %v", victim, frame, len(views), err)
			}
			for _, view := range views {
				if view.Number != 2 || len(view.Members) != ranks-1 || slices.ContainsFunc(view.Members, func(m muster.Member) bool {
					return m.PreviousRank == victim || m.ID != strconv.Itoa(m.PreviousRank) || m.Completed != completed[m.PreviousRank]
				}) {
					t.Fatalf("rank %d dies at frame %d, after calls %v: %+v", victim, frame, completed, view)
				}
			}
			return failed
		})
	}
}

// killDuringSteps runs two steps, and checks that all who live finish them or, after a death in set-up, cannot join.
func killDuringSteps(t *testing.T, ranks int, faults ...sim.Fault) (struck bool) {
	t.Helper()
	diaries, joined, finished := make([]diary, ranks), 0, 0
	seed := uint64(faults[len(faults)-1].Frames)
	result, err := sim.Run(sim.Config{Seed: seed, Ranks: ranks, RanksPerHost: ranks, Faults: faults}, func(ctx context.Context, g *muster.Group) error {
		d := &diaries[sim.Process(ctx)]
		joined++
		sim.Sleep(ctx, setUpTime)
		if _, err := d.run(ctx, g, 2); err != nil {
			return err
		}
		finished++
		return nil
	})
	if steps := agree(t, diaries); err != nil || finished < joined-result.Faults || finished > 0 && len(steps) != 2 {
		t.Fatalf("%+v: %d joined, %d finished, steps %v: %v", faults, joined, finished, steps, err)
	}
	return result.Faults == len(faults)
}

func TestADeathAtAnyFrameFromSetUpOnGivesOneVerdict(t *testing.T) {
	for victim := range 4 {
		atEachFrame(t, func(frame int) bool { return killDuringSteps(t, 4, crash(victim, frame)) })
	}
}

func TestASecondDeathAtAnyFrameOfTheRecoveryGivesOneVerdict(t *testing.T) {
	const ranks, midStep = 5, 9
	afterSetUp := func(f sim.Fault) sim.Fault {
		f.After = setUpTime
		return f
	}
	for _, first := range []int{0, 3} {
		for second := range ranks {
			if second != first {
				atEachFrame(t, func(frame int) bool {
					return killDuringSteps(t, ranks, afterSetUp(crash(first, midStep)), afterSetUp(crash(second, frame)))
				})
			}
		}
	}
}

func TestOneSideOfAPartitionCommitsAndTheOtherJoinsAgain(t *testing.T) {
	const steps = 30
	for seed, side := range [][]int{{0, 1}, {1, 2}, {2, 3}, {0, 3}} {
		diaries := make([]diary, 4)
		split := sim.Fault{Kind: sim.Partition, Processes: side, After: 12 * time.Second, For: 90 * time.Second}
		_, err := sim.Run(sim.Config{Seed: uint64(seed), Ranks: 4, RanksPerHost: 1, Faults: []sim.Fault{split}}, func(ctx context.Context, g *muster.Group) error {
			d := &diaries[sim.Process(ctx)]
			d.during = func(ctx context.Context, _ *muster.Group) error {
				sim.Sleep(ctx, 5*time.Second)
				return nil
			}
			if _, err := d.run(ctx, g, steps); err != nil || len(d.steps) != steps {
				return fmt.Errorf("%d steps, %w", len(d.steps), err)
			}
			return nil
		})
		// Half is a quorum only with rank 0.
		withRankZero := []string{"[0 1]", "[0 3]", "[0 1]", "[0 3]"}[seed]
		if history := slices.Compact(slices.Clone(agree(t, diaries))); err != nil || len(history) < 3 ||
			history[0] != "[0 1 2 3]" || history[1] != withRankZero || history[len(history)-1] != "[0 1 2 3]" {
			t.Errorf("with %v cut off, the steps were made by %v: %v", side, history, err)
		}
	}
}

func TestAResetLinkFailsTheCallAndEvictsNobody(t *testing.T) {
	const size, chunk = (64 << 20) / slowdown, 256 << 10
	config := sim.Config{Ranks: 2, RanksPerHost: 1, Member: muster.Config{ChunkSize: chunk}}
	_, err := sim.Run(config, func(ctx context.Context, g *muster.Group) error {
		data := slices.Repeat([]byte{byte(1 - g.Rank())}, size)
		if g.Rank() == 1 {
			sim.Inject(ctx, sim.Fault{Kind: sim.Reset, Processes: []int{1, 0}, Frames: size / chunk / 2})
		}
		err := muster.Broadcast(ctx, g, data, 0)
		if _, retryable := errors.AsType[*muster.PeerLostError](err); !retryable {
			return fmt.Errorf("the broadcast gave %w", err)
		}
		if g, err = g.Next(ctx); err != nil || g.Size() != 2 {
			return fmt.Errorf("%d go on, %w", g.Size(), err)
		}
		if err := muster.Broadcast(ctx, g, data, 0); err != nil || slices.Contains(data, 0) {
			return fmt.Errorf("the second try is incomplete: %w", err)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestANewcomerGetsTheSurvivorsState(t *testing.T) {
	// The newcomer takes the leaver's rank, so in one case it comes before the survivor.
	for leaver := range 2 {
		diaries, errLeaves := make([]diary, 3), errors.New("leaves")
		_, err := sim.Run(sim.Config{Ranks: 2, RanksPerHost: 1, Member: muster.Config{MinSize: 2, MaxSize: 2}}, func(ctx context.Context, g *muster.Group) error {
			d := &diaries[sim.Process(ctx)]
			d.during = func(ctx context.Context, _ *muster.Group) error {
				if sim.Process(ctx) != leaver || len(d.steps) < 10 {
					return nil
				}
				sim.Inject(ctx, sim.Fault{Kind: sim.Spare, Processes: []int{leaver}, For: time.Minute})
				return errLeaves
			}
			if _, err := d.run(ctx, g, 12); !errors.Is(err, errLeaves) {
				return err
			}
			return nil
		})
		refilled := []string{"[2 1]", "[0 2]"}[leaver]
		want := append(slices.Repeat([]string{"[0 1]"}, 10), refilled, refilled)
		if agree(t, diaries); err != nil || !slices.Equal(diaries[2].steps, want) {
			t.Errorf("after process %d left, the newcomer has %v: %v", leaver, diaries[2].steps, err)
		}
	}
}

func TestAnotherDonorTakesOverFromOneThatDiesMidCopy(t *testing.T) {
	const steps = 40 // A diary of so many takes over a dozen chunks.
	diaries, donors := make([]diary, 4), []int{}
	config := sim.Config{Ranks: 3, RanksPerHost: 1, Member: muster.Config{MinSize: 2, MaxSize: 4, ChunkSize: 16}}
	_, err := sim.Run(config, func(ctx context.Context, g *muster.Group) error {
		process := sim.Process(ctx)
		d := &diaries[process]
		d.during = func(ctx context.Context, g *muster.Group) error {
			if process == 0 && len(d.steps) == steps-5 && g.View().Number == 1 {
				sim.Inject(ctx, sim.Fault{Kind: sim.Spare, Processes: []int{0}})
			}
			sim.Sleep(ctx, time.Second)
			return nil
		}
		d.saving = func() {
			if len(d.steps) > 0 {
				if donors = append(donors, process); len(donors) == 1 {
					sim.Inject(ctx, crash(process, 10))
				}
			}
		}
		_, err := d.run(ctx, g, steps)
		return err
	})
	if agree(t, diaries); err != nil || len(diaries[3].steps) != steps || !slices.Equal(donors, []int{0, 1}) {
		t.Fatalf("the donors were %v, and the newcomer has %d steps: %v", donors, len(diaries[3].steps), err)
	}
}

func TestAStragglerIsWaitedForAndNamed(t *testing.T) {
	result, err := sim.Run(sim.Config{Ranks: 4}, func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 0 {
			sim.Sleep(ctx, 40*time.Minute)
		}
		var barrier muster.Work
		_ = muster.Barrier(ctx, g, muster.Async(&barrier))
		if g.Rank() == 2 {
			sim.Sleep(ctx, 39*time.Minute)
			if status, err := g.Status(ctx, 1); len(status.GetStalls()) != 1 || !slices.Equal(status.Stalls[0].Missing, []int32{0}) {
				return fmt.Errorf("the status has the stalls %v, %w", status.GetStalls(), err)
			}
		}
		if err := barrier.Wait(); err != nil || sim.Now(ctx) < 40*time.Minute {
			return fmt.Errorf("left the barrier at %v with %w", sim.Now(ctx), err)
		}
		return nil
	})
	if err != nil || result.Frames > 100 || result.Views != 1 {
		t.Fatalf("%+v, %v", result, err)
	}
}
