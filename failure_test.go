package muster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/sim"
)

func TestARefusedCallFailsOnEveryRankAndSpendsItsNumber(t *testing.T) {
	for want, bad := range map[string]func(ctx context.Context, g *muster.Group, data []float32) error{
		"root 3 is not a rank of this group of 3": func(ctx context.Context, g *muster.Group, data []float32) error {
			return muster.Broadcast(ctx, g, data, 3)
		},
		"root -1 is not a rank": func(ctx context.Context, g *muster.Group, data []float32) error {
			_, err := muster.GatherV(ctx, g, data, -1)
			return err
		},
		"dst has 7 elements, and the call needs 8": func(ctx context.Context, g *muster.Group, data []float32) error {
			return muster.AllReduce(ctx, g, make([]float32, 7), data, muster.Sum)
		},
		"dst and src overlap in part": func(ctx context.Context, g *muster.Group, data []float32) error {
			return muster.AllReduce(ctx, g, data[1:], data[:7], muster.Sum)
		},
		"xor of float32 has no meaning": func(ctx context.Context, g *muster.Group, data []float32) error {
			return muster.AllReduce(ctx, g, data, data, muster.Xor)
		},
		"the context is nil": func(_ context.Context, g *muster.Group, data []float32) error {
			return muster.AllReduce(nil, g, data, data, muster.Sum) //nolint:staticcheck // That is the mistake.
		},
		"the reduction is nil": func(ctx context.Context, g *muster.Group, data []float32) error {
			return muster.AllReduce(ctx, g, data, data, nil)
		},
		`no algorithm "fast\n"`: func(ctx context.Context, g *muster.Group, data []float32) error {
			return muster.AllReduce(ctx, g, data, data, muster.Sum, muster.Algorithm("fast\n"))
		},
		"counts has 2 entries, and the group has 3 ranks": func(ctx context.Context, g *muster.Group, data []float32) error {
			return muster.GatherVInto(ctx, g, nil, data, []int{8, 8}, 0)
		},
		"counts[2] is -8": func(ctx context.Context, g *muster.Group, data []float32) error {
			return muster.GatherVInto(ctx, g, nil, data, []int{8, 8, -8}, 0)
		},
	} {
		t.Run(want, func(t *testing.T) {
			simulate(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
				if g.Rank() != 1 {
					err := sumOf[float32](ctx, g, 8)
					return errors.Join(failsAs[*muster.AbortError](err, "failed on rank 1"), says(err, want), stillWorks(ctx, g))
				}
				err := bad(ctx, g, make([]float32, 8))
				if !errors.Is(err, muster.ErrInvalid) {
					return fmt.Errorf("got %w, want ErrInvalid", err)
				}
				return errors.Join(says(err, want), stillWorks(ctx, g))
			})
		})
	}
}

func TestAPartOverTheLimitIsRefused(t *testing.T) {
	simulate(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		_, err := muster.GatherV(ctx, g, make([]int32, pick(g, 1, 26, 1)), 0, muster.MaxBytes(100))
		return errors.Join(pick(g, 0, says(err, "rank 1 sends 26 elements, over the limit of 100 bytes"), nil), stillWorks(ctx, g))
	})
}

func TestAPanicInACollectiveFailsOnlyThatCall(t *testing.T) {
	everywhere(t, 3, muster.Config{ChunkSize: 64}, func(ctx context.Context, g *muster.Group) (err error) {
		// More often than the actor library's default strategy would restart an actor.
		for round := range 15 {
			folds := 0
			op := muster.Custom("flaky", func(dst, a, _ []int) {
				if folds++; g.Rank() == 1 && folds > round {
					panic("out of cheese")
				}
				copy(dst, a)
			})
			data := make([]int, 3000)
			failure := muster.AllReduce(ctx, g, data, data, op, muster.Algorithm("direct"))
			err = errors.Join(err, says(failure, `panic: "out of cheese"`), stillWorks(ctx, g))
		}
		return err
	})
}

func TestATimeoutListsTheMissingRanks(t *testing.T) {
	simulate(t, 6, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 2 || g.Rank() == 5 {
			sim.Sleep(ctx, time.Minute)
		}
		short, cancel := sim.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		start := sim.Now(ctx)
		err := muster.Barrier(short, g)
		if took := sim.Now(ctx) - start; !errors.Is(err, context.DeadlineExceeded) || took > 30100*time.Millisecond {
			return fmt.Errorf("got %w after %v", err, took)
		}
		return errors.Join(failsAs[*muster.TimeoutError](err, "missing ranks 2, 5"), stillWorks(ctx, g))
	})
}

func TestATimeoutNamesARankThatIsBusyElsewhere(t *testing.T) {
	timedOut := make(chan struct{})
	overEachLink(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 1 {
			<-timedOut
			_ = muster.Barrier(ctx, g) // It may pass: rank 0 did arrive.
			return stillWorks(ctx, g)
		}
		short, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		err := muster.Barrier(short, g)
		timedOut <- struct{}{}
		return errors.Join(failsAs[*muster.TimeoutError](err, "missing rank 1"), stillWorks(ctx, g))
	})
}

func TestACancelledCallLetsGoOfItsBuffers(t *testing.T) {
	const n = 2 << 20
	everywhere(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		src, dst := make([]int32, n), make([]int32, n)
		for round := range 4 {
			doomed, cancel := context.WithCancel(ctx)
			var folds atomic.Int32
			op := muster.Custom("first", func(dst, a, _ []int32) {
				if g.Rank() == round%3 && int(folds.Add(1)) > 3*round {
					cancel()
				}
				copy(dst, a)
			})
			err := muster.AllReduce(doomed, g, dst, src, op)
			cancel()
			// The call may outrun the cancellation.
			if err != nil && says(err, "context canceled") != nil {
				return err
			}
			for i := range dst {
				src[i], dst[i] = 0, -1
			}
			if err := stillWorks(ctx, g); err != nil || slices.Max(dst) != -1 {
				return fmt.Errorf("largest element of dst %d, next call %w", slices.Max(dst), err)
			}
		}
		return nil
	})
}

func TestACallCancelledBeforehandStillSpendsItsNumber(t *testing.T) {
	everywhere(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		err := sumOf[int](pick(g, 0, cancelled, ctx), g, 10)
		if errors.Is(err, context.Canceled) != (g.Rank() == 0) {
			return fmt.Errorf("got %w", err)
		}
		return errors.Join(says(err, "context canceled"), stillWorks(ctx, g))
	})
}

func TestARootFarAheadWaitsForItsBudget(t *testing.T) {
	const calls = 6000
	everywhere(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		data := make([]int, 100)
		for i := range calls {
			data[99] = pick(g, 0, i, -1)
			if err := muster.Broadcast(ctx, g, data, 0); err != nil || data[99] != i {
				return fmt.Errorf("call %d gave %d, %w", i, data[99], err)
			}
		}
		return nil
	})
	simulate(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) (err error) {
		sim.Sleep(ctx, pick(g, 1, time.Hour, 0))
		for range calls {
			err = errors.Join(err, muster.Broadcast(ctx, g, []int{1}, 0))
		}
		if sim.Now(ctx) < time.Hour {
			return errors.New("the root ran ahead without bound")
		}
		return err
	})
}

func TestAClosedGroupRefusesCalls(t *testing.T) {
	everywhere(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		if err := g.Close(); err != nil {
			return err
		}
		if err := muster.Barrier(ctx, g); !errors.Is(err, muster.ErrClosed) {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
}

func TestNilArgumentsAreErrors(t *testing.T) {
	var none context.Context
	var g *muster.Group
	_, join := muster.Join(none, muster.Config{})
	_, split := g.Split(t.Context(), 0, 0)
	_, subgroup := g.Subgroup(t.Context(), nil)
	_, status := g.Status(t.Context(), 0)
	for _, err := range []error{join, split, subgroup, status, muster.Barrier(t.Context(), g), g.Store().Wait(t.Context()), new(muster.Work).Wait()} {
		if !errors.Is(err, muster.ErrInvalid) {
			t.Errorf("got %v", err)
		}
	}
}
