package muster_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/control"
	"github.com/muster/muster/sim"
)

// gives checks the results of a call, by their text.
func gives(want string) func(results ...any) error {
	return func(results ...any) error {
		return equal([]string{fmt.Sprintf("%q", fmt.Sprint(results))}, []string{fmt.Sprintf("%q", want)})
	}
}

func text(value []byte, err error) (string, error) { return string(value), err }

func TestTheStoreFromEveryRank(t *testing.T) {
	everywhere(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		all := g.Store()
		own := all.WithPrefix(fmt.Sprint(g.Rank(), "/"))
		mutable := []byte("x")
		err := own.Set(ctx, "a", mutable)
		mutable[0] = '?'
		err = errors.Join(err,
			own.Append(ctx, "a", []byte("y")),
			gives("[xy <nil>]")(text(all.Get(ctx, fmt.Sprint(g.Rank(), "/a")))),
			gives("[-5 <nil>]")(own.Add(ctx, "n", -5)), gives("[-5 <nil>]")(text(own.Get(ctx, "n"))),
			gives("[[49] true <nil>]")(own.CompareAndSet(ctx, "c", nil, []byte("1"))),
			gives("[[49] false <nil>]")(own.CompareAndSet(ctx, "c", nil, []byte("2"))),
			own.MultiSet(ctx, []string{"d", "\xff"}, [][]byte{{1}, nil}), gives("[[[1] []] <nil>]")(own.MultiGet(ctx, "d", "\xff")),
			gives("[[true false] <nil>]")(own.Check(ctx, "d", "e")), gives("[5 <nil>]")(own.Len(ctx)),
			gives("[2 <nil>]")(own.Delete(ctx, "d", "e", "a")), all.Wait(ctx, "0/n", "1/n", "2/n"))
		_, notANumber := own.Add(ctx, "\xff"+string(make([]byte, 5000)), 1)
		sub, failure := g.Split(ctx, 0, 0)
		return errors.Join(err, failure, says(notANumber, "limit"), gives("[0 <nil>]")(sub.Store().Len(ctx)))
	})
}

func TestAValueLargerThanALinkSurvivesAHandover(t *testing.T) {
	want := series(16<<20, func(i int) byte { return byte(i + i>>16) })
	overEachLink(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 1 {
			if err := g.Store().MultiSet(ctx, []string{"a", "b"}, [][]byte{want, want}); err != nil {
				return err
			}
		}
		if err := muster.Barrier(ctx, g); err != nil || g.Rank() == 0 {
			return err
		}
		gone := muster.Recv(ctx, g, []int{0}, 0, 0)
		got, err := g.Store().Get(ctx, "b")
		return errors.Join(err, says(gone, "lost rank 0"), equal([]bool{bytes.Equal(got, want)}, []bool{true}))
	})
}

// Ranks leave at random times, holders among them, while the others go on adding.
func TestNoAdditionIsLostOrDoubledAsHoldersLeave(t *testing.T) {
	const ranks = 6
	for seed := range uint64(300 / slowdown) {
		adds := func(rank int) int { return int(seed*uint64(rank+3)>>1) % 7 * rank / 2 }
		last := int(seed % ranks)
		_, err := sim.Run(sim.Config{Seed: seed, Ranks: ranks, RanksPerHost: 2}, func(ctx context.Context, g *muster.Group) (err error) {
			store := g.Store()
			for range adds(g.Rank()) {
				_, failure := store.Add(ctx, "total", 1)
				err = errors.Join(err, failure)
			}
			if err = errors.Join(err, store.Set(ctx, fmt.Sprint(g.Rank()), nil)); g.Rank() != last {
				return err
			}
			err = errors.Join(err, store.Wait(ctx, series(ranks, func(rank int) string { return fmt.Sprint(rank) })...))
			sim.Sleep(ctx, time.Duration(seed%3)*time.Second)
			return errors.Join(err, gives(fmt.Sprintf("[%d <nil>]", add(series(ranks, adds))))(store.Add(ctx, "total", 0)))
		})
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestAWaitForAKeyEndsWithItsContext(t *testing.T) {
	simulate(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		short, cancel := sim.WithTimeout(ctx, time.Minute)
		defer cancel()
		if _, err := g.Store().Get(short, "never"); !errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("got %w", err)
		}
		return errors.Join(stillWorks(ctx, g), g.Close(), says(g.Store().Set(ctx, "late", nil), "closed"))
	})
}

func keyedCallsLeaveTheStoreEmpty(t *testing.T, calls int) {
	live(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		c, err := control.New(g.Store(), g.Rank(), g.Size())
		for i := 0; i < calls && err == nil; i++ {
			err = gives(fmt.Sprintf("[%d <nil>]", 2*i))(c.AllSum(ctx, fmt.Sprint(i), int64(i)))
		}
		return errors.Join(err, c.Flush(ctx), muster.Barrier(ctx, g), gives("[0 <nil>]")(g.Store().Len(ctx)))
	})
}

func TestKeyedCallsLeaveTheStoreEmpty(t *testing.T) { keyedCallsLeaveTheStoreEmpty(t, 3000) }

func TestHugeAMillionKeyedCallsLeaveTheStoreEmpty(t *testing.T) {
	needsHuge(t)
	keyedCallsLeaveTheStoreEmpty(t, 1_000_000)
}

func needsHuge(t *testing.T) {
	if os.Getenv("MUSTER_TEST_HUGE") != "1" {
		t.Skip("takes long, or gigabytes; set MUSTER_TEST_HUGE=1")
	}
}
