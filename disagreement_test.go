package muster_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/sim"
)

func sumOf[T muster.Element](ctx context.Context, g *muster.Group, n int, options ...muster.Option) error {
	data := make([]T, n)
	return muster.AllReduce(ctx, g, data, data, muster.Sum, options...)
}

func lengths(odd, usual int) program {
	return func(ctx context.Context, g *muster.Group) error {
		return sumOf[float32](ctx, g, pick(g, 0, odd, usual))
	}
}

func TestDisagreementNamesFieldRanksAndValues(t *testing.T) {
	for want, call := range map[string]program{
		"count: 409600 on rank 0, 409598 on ranks 1-2": lengths(409600, 409598),
		"count: 0 on rank 0, 1 on ranks 1-2":           lengths(0, 1),
		"type: float32 on ranks 0, 2; int32 on rank 1": func(ctx context.Context, g *muster.Group) error {
			return pick(g, 1, sumOf[int32], sumOf[float32])(ctx, g, 10)
		},
		"reduction: sum on ranks 0-1, max on rank 2": func(ctx context.Context, g *muster.Group) error {
			return muster.AllReduce(ctx, g, []int{0}, []int{1}, pick(g, 2, muster.Max, muster.Sum))
		},
		// No rank takes itself for the root, so no frame is ever sent.
		"root: 1 on rank 0, 0 on ranks 1-2": func(ctx context.Context, g *muster.Group) error {
			return muster.Broadcast(ctx, g, []int{0}, pick(g, 0, 1, 0))
		},
		// Two do, with more than they can send unasked.
		"root: 0 on ranks 0, 2; 1 on rank 1": func(ctx context.Context, g *muster.Group) error {
			return muster.Broadcast(ctx, g, make([]byte, 4<<20), pick(g, 1, 1, 0), muster.Algorithm("star"))
		},
		"operation: barrier on rank 0, all-reduce on ranks 1-2": func(ctx context.Context, g *muster.Group) error {
			if g.Rank() == 0 {
				return muster.Barrier(ctx, g)
			}
			return sumOf[int](ctx, g, 5)
		},
		"operation: all-reduce on ranks 0-1, all-gather on rank 2": func(ctx context.Context, g *muster.Group) error {
			if g.Rank() == 2 {
				return muster.AllGather(ctx, g, make([]int, 15), make([]int, 5))
			}
			return sumOf[int](ctx, g, 5)
		},
		"operation: split on rank 0, all-gather on ranks 1-2": func(ctx context.Context, g *muster.Group) (err error) {
			if g.Rank() == 0 {
				_, err = g.Split(ctx, 0, 0)
				return err
			}
			return muster.AllGather(ctx, g, make([]int, 12), make([]int, 4))
		},
		"channels: 1 on ranks 0, 2; 4 on rank 1": func(ctx context.Context, g *muster.Group) error {
			return sumOf[int](ctx, g, 5, muster.Channels(pick(g, 1, 4, 1)))
		},
		"the count from rank 2 to rank 0: 1000000 on rank 0, 999999 on rank 2": func(ctx context.Context, g *muster.Group) error {
			const n = 1_000_000
			send, receive := []int{pick(g, 2, n-1, n), n, n}, []int{n, n, n}
			return muster.AllToAllV(ctx, g, make([]int16, 3*n), make([]int16, add(send)), receive, send)
		},
		"algorithm: ring on rank 0, direct on ranks 1-2": func(ctx context.Context, g *muster.Group) error {
			return sumOf[int](ctx, g, 5, muster.Algorithm(pick(g, 0, "ring", "direct")))
		},
	} {
		t.Run(want, func(t *testing.T) {
			everywhere(t, 3, muster.Config{Job: "train"}, func(ctx context.Context, g *muster.Group) error {
				return errors.Join(failsAs[*muster.MismatchError](call(ctx, g), `#1 in group "train": ranks disagree on `+want), stillWorks(ctx, g))
			})
		})
	}
}

func TestLengthsOnEitherSideOfEverySwitchDisagreeWithinASecond(t *testing.T) {
	simulate(t, 5, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		// Plans change only at powers of two, and halfway between them.
		for power := 2; power <= 1<<18; power *= 2 {
			for _, n := range []int{power, power * 3 / 2} {
				start := sim.Now(ctx)
				if err := failsAs[*muster.MismatchError](lengths(n, n-1)(ctx, g), fmt.Sprintf("%d on rank 0, %d on ranks 1-4", n, n-1)); err != nil {
					return err
				}
				if took := sim.Now(ctx) - start; took > time.Second {
					return fmt.Errorf("took %v", took)
				}
			}
		}
		return stillWorks(ctx, g)
	})
}

func TestAGatherPartShorterThanItsCount(t *testing.T) {
	everywhere(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		err := muster.GatherVInto(ctx, g, make([]int, 15), make([]int, pick(g, 2, 3, 5)), []int{5, 5, 5}, 0)
		if g.Rank() == 1 {
			return stillWorks(ctx, g) // It only sends, and may be done before anyone objects.
		}
		return errors.Join(says(err, "src has 3 elements, and counts gives it 5"), stillWorks(ctx, g))
	})
}

func TestGatherCountsAreCompared(t *testing.T) {
	everywhere(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		counts := pick(g, 1, []int{5, 3}, []int{5, 5})
		err := muster.GatherVInto(ctx, g, make([]int, 10), make([]int, counts[g.Rank()]), counts, 0)
		return pick(g, 0, failsAs[*muster.MismatchError](err, "counts: [5 5] on rank 0, [5 3] on rank 1"), nil)
	})
}

func TestASenderThatHasLeftIsStillNamed(t *testing.T) {
	simulate(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 0 {
			return muster.Broadcast(ctx, g, make([]int, 4), 0)
		}
		sim.Sleep(ctx, time.Second)
		return failsAs[*muster.MismatchError](muster.Broadcast(ctx, g, make([]int, 5), 0), "count: 4 on rank 0, 5 on rank 1")
	})
}

func TestADisagreementAfterReturningIsLogged(t *testing.T) {
	var log strings.Builder
	config := muster.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}
	_, err := sim.Run(sim.Config{Ranks: 2, Member: config}, func(ctx context.Context, g *muster.Group) error {
		_ = muster.Broadcast(ctx, g, []int{0}, g.Rank())
		return stillWorks(ctx, g)
	})
	if err != nil || !strings.Contains(log.String(), "a rank disagrees on a call that has returned here") {
		t.Fatalf("error %v, log %s", err, &log)
	}
}

func TestACallThatNeedsRanksThatHaveLeftSaysSoAtOnce(t *testing.T) {
	simulate(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		for range 10 {
			if err := sumOf[int](ctx, g, 5, muster.Algorithm("direct")); err != nil {
				return err
			}
		}
		if g.Rank() != 2 {
			return nil
		}
		sim.Sleep(ctx, time.Second)
		start := sim.Now(ctx)
		err := sumOf[int](ctx, g, 5, muster.Algorithm("direct"))
		if took := sim.Now(ctx) - start; took > time.Millisecond {
			return fmt.Errorf("took %v", took)
		}
		return failsAs[*muster.PeerLostError](err, "#11: lost ranks 0-1 (left the group)")
	})
}

func TestACallOfTwoStagesComparesWhatBothPlansFollowFrom(t *testing.T) {
	for _, a := range algorithms.For(algorithms.Broadcast)[:5] {
		simulate(t, 4, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
			data := pick(g, 0, make([]byte, 4<<20), nil) // More than a root can send unasked.
			err := muster.BroadcastBytes(ctx, g, &data, 0, pick(g, 0, muster.Algorithm(a.Name), nil))
			return failsAs[*muster.MismatchError](err, "algorithm: "+a.Name+" on rank 0, automatic on ranks 1-3")
		})
	}
}

func TestARankThatDisagreedAndRanFarAheadIsStillNamed(t *testing.T) {
	simulate(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) (err error) {
		sim.Sleep(ctx, pick(g, 1, 10*time.Millisecond, 0)) // Or rank 2 would notice.
		works := make([]muster.Work, 1100)
		for i := range works {
			root := pick(g, 1, 2*max(0, 1-i), 0)
			err = errors.Join(err, muster.Gather(ctx, g, make([]int, 3), []int{i}, root, pick(g, 0, muster.Async(&works[i]), nil)))
		}
		if g.Rank() == 0 {
			err = errors.Join(err, failsAs[*muster.MismatchError](works[0].Wait(), "calls ago, on rank 1"))
		}
		return errors.Join(err, stillWorks(ctx, g))
	})
}
