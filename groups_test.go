package muster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/sim"
)

// holds checks which ranks of the parent a subgroup has, and in what order.
func holds(ctx context.Context, sub *muster.Group, own int, want []int) error {
	if (sub == nil) != (want == nil) {
		return fmt.Errorf("got group %v, want ranks %v", sub, want)
	}
	if sub == nil {
		return nil
	}
	got := make([]int, sub.Size())
	return errors.Join(muster.AllGather(ctx, sub, got, []int{own}), equal(got, want))
}

func TestSplitOrdersByKeyAndThenByRank(t *testing.T) {
	everywhere(t, 6, muster.Config{Rails: 2}, func(ctx context.Context, g *muster.Group) error {
		color, key := []int{5, 9, 5, -1, 5, 9}[g.Rank()], []int{1, 0, 1, 0, -3, 0}[g.Rank()]
		sub, err := g.Split(ctx, color, key)
		if err != nil {
			return err
		}
		if err := holds(ctx, sub, g.Rank(), map[int][]int{5: {4, 0, 2}, 9: {1, 5}}[color]); err != nil || sub == nil {
			return errors.Join(err, sub.Close(), stillWorks(ctx, g))
		}
		inner, err := sub.Split(ctx, 0, -sub.Rank())
		return errors.Join(err, sub.Close(), holds(ctx, inner, g.Rank(), map[int][]int{5: {2, 0, 4}, 9: {5, 1}}[color]), stillWorks(ctx, g))
	})
}

func TestOnlyTheListedRanksNeedCallSubgroup(t *testing.T) {
	everywhere(t, 5, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		list := []int{3, 0, 4}
		if g.Rank() == 2 {
			_, twice := g.Subgroup(ctx, []int{2, 2})
			_, outside := g.Subgroup(ctx, []int{2, 5})
			return errors.Join(says(twice, "rank 2 twice"), says(outside, "rank 5 of a group of 5"), stillWorks(ctx, g))
		}
		sub, err := g.Subgroup(ctx, list)
		return errors.Join(err, holds(ctx, sub, g.Rank(), pick(g, 1, nil, list)), stillWorks(ctx, g))
	})
}

func TestSubgroupsShareLinks(t *testing.T) {
	result, err := sim.Run(sim.Config{Ranks: 4}, func(ctx context.Context, g *muster.Group) (err error) {
		for i := range 10 {
			sub, failure := g.Split(ctx, 0, (g.Rank()+i)%4)
			err = errors.Join(err, failure, stillWorks(ctx, sub))
		}
		return err
	})
	if err != nil || result.Links > 6 {
		t.Fatalf("%d links, %v", result.Links, err)
	}
}

func TestAClosedSubgroupFailsThoseWhoStillNeedIt(t *testing.T) {
	simulate(t, 20, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		sub, err := g.Split(ctx, 0, 0)
		if err != nil {
			return err
		}
		switch g.Rank() {
		case 3:
			err = errors.Join(sub.Close(), says(muster.Barrier(ctx, sub), "closed"))
		case 2, 16: // One of these has a link to rank 3 by now, and one has none.
			sim.Sleep(ctx, time.Second)
			err = failsAs[*muster.PeerLostError](muster.Recv(ctx, sub, []int{0}, 3, 0), "lost rank 3 (left the group)")
		}
		return errors.Join(err, stillWorks(ctx, g))
	})
}

func TestSendsMatchByTagAndKeepTheirOrder(t *testing.T) {
	everywhere(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) (err error) {
		if g.Rank() == 0 {
			for i, tag := range []int{7, 1<<31 - 1, 7} {
				err = errors.Join(err, muster.Send(ctx, g, []int{i}, 1, tag, muster.Async(new(muster.Work))))
			}
			return errors.Join(err, stillWorks(ctx, g))
		}
		got := make([]int, 3)
		return errors.Join(stillWorks(ctx, g), muster.Recv(ctx, g, got[:1], 0, 1<<31-1),
			muster.Recv(ctx, g, got[1:2], 0, 7), muster.Recv(ctx, g, got[2:], 0, 7), equal(got, []int{1, 0, 2}))
	})
}

func TestReceivingFromAnySource(t *testing.T) {
	for _, n := range []int{1, 200_000} {
		everywhere(t, 4, muster.Config{Rails: 2}, func(ctx context.Context, g *muster.Group) (err error) {
			if g.Rank() != 0 {
				for round := range 3 {
					err = errors.Join(err, muster.Send(ctx, g, slices.Repeat([]int{10*g.Rank() + round}, n), 0, 5))
				}
				return err
			}
			rounds, got := make([]int, 4), make([]int, n)
			for range 9 {
				var stats muster.Stats
				if err := muster.Recv(ctx, g, got, muster.AnySource, 5, muster.Report(&stats)); err != nil {
					return err
				}
				err = errors.Join(err, equal(got, slices.Repeat([]int{10*stats.Peer + rounds[stats.Peer]}, n)))
				rounds[stats.Peer]++
			}
			return errors.Join(err, failsAs[*muster.PeerLostError](muster.Recv(ctx, g, got, muster.AnySource, 5), "lost ranks 1-3"))
		})
	}
}

func TestBadSendsAndReceives(t *testing.T) {
	simulate(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) (err error) {
		one := []int{0}
		switch g.Rank() {
		case 0:
			short, cancel := sim.WithTimeout(ctx, time.Second)
			defer cancel()
			err = errors.Join(
				says(muster.Send(ctx, g, one, 0, 0), "rank 0 is this rank"),
				says(muster.Send(ctx, g, one, muster.AnySource, 0), "-1 is not a rank"),
				says(muster.Recv(ctx, g, one, 3, 0), "3 is not a rank"),
				says(muster.Send(ctx, g, one, 1, -1), "tag -1"),
				failsAs[*muster.MismatchError](muster.Recv(ctx, g, one, 1, 4), "receive from rank 1 with tag 4 #1: ranks disagree on count: 1 on rank 0, 2 on rank 1"),
				failsAs[*muster.TimeoutError](muster.Recv(short, g, one, muster.AnySource, 9), "any source timed out"))
		case 1:
			_ = muster.Send(ctx, g, []int{1, 2}, 0, 4)
		}
		return errors.Join(err, stillWorks(ctx, g))
	})
}

func TestBytesOfUnknownLength(t *testing.T) {
	everywhere(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) (err error) {
		for _, n := range []int{0, 5, 1 << 20} {
			want := series(n, func(i int) byte { return byte(i * 7) })
			data := pick(g, 2, want, []byte("stale"))
			err = errors.Join(err, muster.BroadcastBytes(ctx, g, &data, 2), equal(data, want))
		}
		data := pick(g, 2, make([]byte, 3<<20), nil)
		refusal := muster.BroadcastBytes(ctx, g, &data, 2, muster.MaxBytes(1<<20))
		return errors.Join(err, says(refusal, "rank 2 sends 3145728 elements, over the limit of 1048576 bytes"), stillWorks(ctx, g))
	})
}

func TestReceivesOfOneTagMatchInTheOrderMade(t *testing.T) {
	simulate(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 1 {
			sim.Sleep(ctx, time.Second)
			return errors.Join(muster.Send(ctx, g, []int{1}, 0, 0), muster.Send(ctx, g, []int{2}, 0, 0))
		}
		var work muster.Work
		got := make([]int, 2)
		return errors.Join(muster.Recv(ctx, g, got[:1], muster.AnySource, 0, muster.Async(&work)), muster.Recv(ctx, g, got[1:], 1, 0), work.Wait(), equal(got, []int{1, 2}))
	})
}

func TestAReceiveFromAnySourceHearsThatUnlinkedRanksHaveClosed(t *testing.T) {
	simulate(t, 20, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		sub, err := g.Split(ctx, g.Rank()%11, 0)
		if g.Rank() == 0 {
			err = errors.Join(err, failsAs[*muster.PeerLostError](muster.Recv(ctx, sub, []int{0}, muster.AnySource, 0), "lost rank 1"))
		}
		return errors.Join(err, sub.Close(), stillWorks(ctx, g))
	})
}
