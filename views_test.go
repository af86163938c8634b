package muster_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/sim"
)

func lostRanks(err error, want ...int) error {
	if lost, ok := errors.AsType[*muster.PeerLostError](err); !ok || !slices.Equal(lost.Ranks, want) {
		return fmt.Errorf("got %q, want the loss of ranks %v", fmt.Sprint(err), want)
	}
	return nil
}

func pasts(g *muster.Group) string {
	return fmt.Sprint(series(g.Size(), func(rank int) any { return g.View().Members[rank].Past }))
}

func TestNextGivesTheSurvivorsAndTheirLastCalls(t *testing.T) {
	for leaver := range 4 {
		everywhere(t, 4, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
			if err := errors.Join(stillWorks(ctx, g), stillWorks(ctx, g)); err != nil || g.Rank() == leaver {
				return err
			}
			if err := lostRanks(muster.Barrier(ctx, g), leaver); err != nil {
				return err
			}
			next, err := g.Next(ctx)
			if err != nil {
				return err
			}
			want := slices.Delete(series(4, func(rank int) string { return fmt.Sprintf("{%d 2}", rank) }), leaver, leaver+1)
			if next.View().Number != 2 || pasts(next) != fmt.Sprint(want) {
				return fmt.Errorf("view %d has %s, want %s", next.View().Number, pasts(next), want)
			}
			again, err := g.Next(ctx)
			if again != next {
				return fmt.Errorf("the old group leads to another group: %w", err)
			}
			return errors.Join(stillWorks(ctx, next), lostRanks(muster.Barrier(ctx, g), leaver))
		})
	}
}

func TestOneMemberGoesOnWhenAllOthersLeaveCleanly(t *testing.T) {
	everywhere(t, 4, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		// So that each has a link on which to hear the others' wills.
		if _, err := g.Status(ctx, 0); err != nil || muster.Barrier(ctx, g) != nil || g.Rank() != 3 {
			return err
		}
		next, err := g.Next(ctx)
		if err != nil || next.Size() != 1 {
			return fmt.Errorf("got %d members, %w", next.Size(), err)
		}
		return stillWorks(ctx, next)
	})
}

func TestNextFailsNoCallThatARankHasDoneItsPartIn(t *testing.T) {
	everywhere(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) (err error) {
		for range 5 {
			if err = stillWorks(ctx, g); err == nil {
				g, err = g.Next(ctx)
			}
			if err != nil || g.Size() != 3 {
				return fmt.Errorf("%d members, %w", g.Size(), err)
			}
		}
		return nil
	})
}

func TestASubgroupGoesOnWithItsSurvivors(t *testing.T) {
	everywhere(t, 6, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		half, err := g.Split(ctx, g.Rank()%2, -g.Rank())
		if err == nil {
			err = errors.Join(stillWorks(ctx, half), muster.Barrier(ctx, g))
		}
		if err != nil || g.Rank() == 2 {
			return err
		}
		if half, err = half.Next(ctx); err != nil {
			return err
		}
		if want := []string{"[{0 1} {2 1}]", "[{0 1} {1 1} {2 1}]"}[g.Rank()%2]; pasts(half) != want {
			return fmt.Errorf("got %s, want %s", pasts(half), want)
		}
		return stillWorks(ctx, half)
	})
}

func TestWaitsThatNameNoRankEndWithTheView(t *testing.T) {
	everywhere(t, 4, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		var err error
		switch g.Rank() {
		case 0:
			err = g.AwaitChange(ctx)
		case 1:
			err = muster.Recv(ctx, g, make([]int, 1), muster.AnySource, 0)
			err = failsAs[*muster.PeerLostError](err, "went on to the next view")
		case 2:
			err = failsAs[*muster.PeerLostError](g.Store().Wait(ctx, "never"), "went on to the next view")
		}
		if err == nil {
			g, err = g.Next(ctx)
		}
		return errors.Join(err, stillWorks(ctx, g), g.Store().Set(ctx, "key", nil), muster.Barrier(ctx, g))
	})
}

func TestNextWaitsForASlowRankAndNamesIt(t *testing.T) {
	simulate(t, 4, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 2 {
			sim.Sleep(ctx, 5*time.Minute)
		} else {
			short, cancel := sim.WithTimeout(ctx, time.Minute)
			defer cancel()
			if _, err := g.Next(short); says(err, "waiting for rank 2 to call Next") != nil {
				return fmt.Errorf("got %w", err)
			}
		}
		g, err := g.Next(ctx)
		if err != nil || g.Size() != 4 {
			return fmt.Errorf("%d members, %w", g.Size(), err)
		}
		return nil
	})
}

func TestTooFewMembersIsAnErrorInTheEnd(t *testing.T) {
	simulate(t, 2, muster.Config{MinSize: 2}, func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 0 {
			return nil
		}
		_, err := g.Next(ctx)
		return says(err, "after 2m0s: view 2 has 1 of the 2 members that it needs")
	})
}

// counter is a job whose state is its number of steps, and the sum of the groups' sizes in them.
type counter struct{ steps, sum, pending uint64 }

func (c *counter) job(done func() bool, before func(*muster.Group) error) muster.Steps {
	return muster.Steps{
		Done: done,
		Work: func(ctx context.Context, g *muster.Group) error {
			if err := before(g); err != nil {
				return err
			}
			one := []uint64{1}
			err := muster.AllReduce(ctx, g, one, one, muster.Sum)
			c.pending = one[0]
			return err
		},
		Commit: func() { c.steps, c.sum = c.steps+1, c.sum+c.pending },
		Save:   func() ([]byte, error) { return binary.Append(nil, binary.LittleEndian, []uint64{c.steps, c.sum}) },
		Load: func(state []byte) error {
			c.steps, c.sum = binary.LittleEndian.Uint64(state), binary.LittleEndian.Uint64(state[8:])
			return nil
		},
	}
}

var errQuit = errors.New("this member quits")

func TestStepsStartFromOneStateAndOutliveItsDonor(t *testing.T) {
	everywhere(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		c := counter{sum: uint64(1000 * (g.Rank() + 1))}
		job := c.job(func() bool { return c.steps == 10 }, func(*muster.Group) error { return pick(g, 0, map[uint64]error{4: errQuit}[c.steps], nil) })
		last, err := muster.RunSteps(ctx, g, job)
		if g.Rank() == 0 {
			return says(err, errQuit.Error())
		}
		if err != nil || c.sum != 1000+4*3+6*2 {
			return fmt.Errorf("the sum is %d, %w", c.sum, err)
		}
		_, err = muster.RunSteps(ctx, last, job)
		return says(err, "has run its steps")
	})
}

// Five start at once for a group of three. Rank 0 quits after five steps, and rank 1 after ten.
func TestSparesTakeOverInTurn(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	seed, stop, err := host.Introduce(ctx, host.Options{Size: 3, Secret: testSecret})
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	var running sync.WaitGroup
	finals := make(chan counter, 5)
	for range cap(finals) {
		running.Go(func() {
			g, err := muster.Join(ctx, muster.Config{Size: 3, MinSize: 3, MaxSize: 3, Seeds: []string{seed}, Secret: testSecret})
			if err != nil {
				t.Error(err)
				return
			}
			var c counter
			_, err = muster.RunSteps(ctx, g, c.job(func() bool { return c.steps == 15 }, func(now *muster.Group) error {
				if turn := int(c.steps / 5); c.steps%5 == 0 && turn > 0 && now.Rank() == turn-1 && g.View().Number == 1 {
					return errQuit
				}
				return nil
			}))
			if err = errors.Join(err, g.Close()); err == nil {
				finals <- c
			} else if !errors.Is(err, errQuit) {
				t.Error(err)
			}
		})
	}
	running.Wait()
	if close(finals); len(finals) != 3 {
		t.Fatalf("%d members finished", len(finals))
	}
	for c := range finals {
		if c.sum != 15*3 {
			t.Errorf("the sum is %d", c.sum)
		}
	}
}

func TestOneMembersDeadlineEndsOnlyItsOwnSteps(t *testing.T) {
	simulate(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		limited, cancel := sim.WithTimeout(ctx, pick(g, 0, time.Minute, time.Hour))
		defer cancel()
		var c counter
		_, err := muster.RunSteps(limited, g, c.job(func() bool { return c.steps == 10 }, func(*muster.Group) error {
			if g.Rank() == 1 && c.steps == 4 {
				sim.Sleep(ctx, 2*time.Minute)
			}
			return nil
		}))
		if g.Rank() == 0 {
			return failsAs[*muster.TimeoutError](err, "missing rank 1")
		}
		if err != nil || c.sum != 4*3+6*2 {
			return fmt.Errorf("the sum is %d, %w", c.sum, err)
		}
		return nil
	})
}
