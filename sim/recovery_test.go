package sim_test

import (
	"context"
	"errors"
	"slices"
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

func TestASpareIsNotToldThatAGroupHasEndedWhichLivesOnInNewcomers(t *testing.T) {
	// Process 2 waits as a spare, and is away while 1 takes over from 0, and 3 from 1.
	for _, apart := range []sim.Kind{sim.Pause, sim.Partition} {
		config := sim.Config{Ranks: 1, Member: muster.Config{MaxSize: 2}, Faults: []sim.Fault{
			{Kind: sim.Spare, Processes: []int{0}, After: time.Second},
			{Kind: sim.Spare, Processes: []int{0}, After: 2 * time.Second},
			{Kind: apart, Processes: []int{2}, After: 3 * time.Second, For: time.Minute},
			{Kind: sim.Spare, Processes: []int{0}, After: 20 * time.Second},
			{Kind: sim.Crash, Processes: []int{0}, After: 15 * time.Second},
			{Kind: sim.Crash, Processes: []int{1}, After: 30 * time.Second},
		}}
		joined := false
		_, err := sim.Run(config, func(ctx context.Context, g *muster.Group) (err error) {
			for err == nil && !slices.ContainsFunc(g.View().Members, func(m muster.Member) bool { return m.ID == "2" }) {
				sim.Sleep(ctx, 10*time.Second-sim.Now(ctx))
				if err = g.AwaitChange(ctx); err == nil {
					g, err = g.Next(ctx)
				}
			}
			joined = joined || sim.Process(ctx) == 2
			return err
		})
		if err != nil || !joined {
			t.Errorf("after a %s: %v", apart, err)
		}
	}
}

func TestAMemberThatSleptThroughTheEndIsToldOfItsEvictionAndOfTheEnd(t *testing.T) {
	for _, maxSize := range []int{0, 4} {
		asleep := sim.Fault{Kind: sim.Pause, Processes: []int{1}, After: setUpTime, For: time.Minute}
		_, err := sim.Run(sim.Config{Ranks: 4, Member: muster.Config{MaxSize: maxSize}, Faults: []sim.Fault{asleep}}, func(ctx context.Context, g *muster.Group) error {
			sim.Sleep(ctx, 2*setUpTime)
			if _, err := g.Next(ctx); g.Rank() != 1 || !errors.Is(err, muster.ErrEvicted) {
				return err
			}
			_, err := g.Next(ctx)
			return err
		})
		wantError(t, err, "process 1: ", muster.ErrEnded.Error())
	}
}

func TestTheStoreOfAnOldViewNamesTheRankThatWentOn(t *testing.T) {
	asleep := sim.Fault{Kind: sim.Pause, Processes: []int{4}, After: setUpTime, For: time.Minute}
	var stale error
	_, err := sim.Run(sim.Config{Ranks: 5, Faults: []sim.Fault{asleep}}, func(ctx context.Context, g *muster.Group) (err error) {
		if sim.Sleep(ctx, 2*setUpTime); g.Rank() == 0 {
			return nil
		} else if g.Rank() == 4 {
			sim.Sleep(ctx, time.Nanosecond) // It has now read that rank 0 left, and nothing more.
			stale = g.Store().Set(ctx, "key", nil)
			return nil
		}
		sim.Sleep(ctx, time.Second)
		_, err = g.Next(ctx)
		sim.Sleep(ctx, time.Hour)
		return err
	})
	if _, lost := errors.AsType[*muster.PeerLostError](stale); err != nil || !lost {
		t.Fatalf("the request gave %v, and the run %v", stale, err)
	}
}

func TestAReceiveFromAnySourceFailsOnceARankIsLost(t *testing.T) {
	// The message is lost with the link, though its send has succeeded.
	reset := sim.Fault{Kind: sim.Reset, Processes: []int{2, 0}, After: setUpTime, Frames: 1}
	_, err := sim.Run(sim.Config{Ranks: 3, Faults: []sim.Fault{reset}}, func(ctx context.Context, g *muster.Group) (err error) {
		switch sim.Sleep(ctx, 2*setUpTime); g.Rank() {
		case 0:
			return muster.Recv(ctx, g, []int{0}, muster.AnySource, 0)
		case 2:
			_ = muster.Send(ctx, g, []int{2}, 0, 0)
		}
		_ = muster.Recv(ctx, g, []int{0}, g.Rank()-1, 1) // Each stays until the rank below has gone.
		return nil
	})
	wantError(t, err, "process 0: muster: receive from any source: lost rank 2")
}

func TestARankThatAloneHasLostTheStoresHolderDoesNotWaitForAnHeir(t *testing.T) {
	reset := sim.Fault{Kind: sim.Reset, Processes: []int{2, 0}, After: setUpTime}
	_, err := sim.Run(sim.Config{Ranks: 3, Faults: []sim.Fault{reset}}, func(ctx context.Context, g *muster.Group) error {
		if sim.Sleep(ctx, 2*setUpTime); g.Rank() == 2 {
			return g.Store().Set(ctx, "key", nil)
		}
		sim.Sleep(ctx, time.Hour)
		return nil
	})
	wantError(t, err, "process 2: muster: store: lost rank 0")
}

func TestAMemberThatComesBackWithTheNewestStateKeepsItIfTheDonorsDie(t *testing.T) {
	diaries, paused := make([]diary, 5), false
	_, err := sim.Run(sim.Config{Ranks: 3, Member: muster.Config{MinSize: 3, MaxSize: 3}}, func(ctx context.Context, g *muster.Group) error {
		process := sim.Process(ctx)
		d := &diaries[process]
		d.during = func(ctx context.Context, _ *muster.Group) error {
			if process == 2 && len(d.steps) == 2 && !paused {
				paused = true
				sim.Inject(ctx, sim.Fault{Kind: sim.Pause, Processes: []int{2}, For: time.Minute})
			}
			return nil
		}
		d.saving = func() {
			if process == 0 && paused {
				sim.Sleep(ctx, time.Second)
				sim.Inject(ctx, sim.Fault{Kind: sim.Restart, Processes: []int{0, 1}, For: time.Second})
			}
		}
		_, err := d.run(ctx, g, 4)
		return err
	})
	if steps := agree(t, diaries); err != nil || len(steps) != 4 {
		t.Fatalf("steps %v: %v", steps, err)
	}
}

func TestAReceiveFromAnySourceHearsOfALinkThatItsSenderHeldOpenTooLong(t *testing.T) {
	// On some seeds rank 1 gives the link up first, and rank 2 sends into it in the next view.
	stall := sim.Fault{Kind: sim.Stall, Processes: []int{1, 2}, After: setUpTime, For: 11 * time.Second}
	for seed := range uint64(16) {
		_, err := sim.Run(sim.Config{Seed: seed, Ranks: 3, Faults: []sim.Fault{stall}, Limit: time.Hour}, func(ctx context.Context, g *muster.Group) error {
			err := muster.Barrier(ctx, g, muster.Algorithm("exchange"))
			if err = errors.Join(err, g.AwaitChange(ctx)); err == nil {
				g, err = g.Next(ctx)
			}
			if g.Rank() == 1 {
				_ = muster.Recv(ctx, g, []int{0}, muster.AnySource, 0)
				return err
			} else if g.Rank() == 2 {
				_ = muster.Send(ctx, g, []int{2}, 1, 0)
			}
			_ = muster.Recv(ctx, g, []int{0}, 1-g.Rank()/2, 1) // Rank 0 stays until 1 has gone, and 2 until 0 has.
			return err
		})
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestNobodyIsToldOfEvictionFromAViewThatOnlyANewcomerKnows(t *testing.T) {
	// Rank 2 is cut off at some frame. At one, it has promised, and misses the proposal.
	atEachFrame(t, func(frame int) bool {
		var wrong error
		config := sim.Config{Ranks: 3, Member: muster.Config{MaxSize: 4}, Faults: []sim.Fault{
			{Kind: sim.Spare, Processes: []int{0}, After: setUpTime},
			{Kind: sim.Partition, Processes: []int{2}, After: 2 * setUpTime, Frames: frame, For: time.Minute},
			{Kind: sim.Crash, Processes: []int{0, 1}, After: 30 * time.Second},
		}}
		result, _ := sim.Run(config, func(ctx context.Context, g *muster.Group) (err error) {
			if sim.Process(ctx) < 3 {
				sim.Sleep(ctx, 2200*time.Millisecond)
				if _, err = g.Next(ctx); errors.Is(err, muster.ErrEvicted) {
					if g, _ = g.Next(ctx); g.View().Number == 2 {
						wrong = err
					}
				}
			}
			sim.Sleep(ctx, 90*time.Second)
			return nil
		})
		if wrong != nil {
			t.Fatalf("frame %d: %v", frame, wrong)
		}
		return result.Faults == 3 && frame < 40
	})
}
