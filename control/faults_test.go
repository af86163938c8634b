package control_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/control"
)

func TestATimeoutListsTheMissingRanks(t *testing.T) {
	inGroup(t, 4, func(g *group) {
		c := g.ranks[1]
		for _, err := range []error{
			c.Barrier(g.ctx, "a"),
			errorOf(c.GatherRecv(g.ctx, "b", nil)),
			errorOf(c.AllGather(g.ctx, "c", nil)),
			errorOf(c.AllSum(g.ctx, "d", 1)),
		} {
			g.fails(err, context.DeadlineExceeded, "timed out after 5m0s: missing ranks 0, 2-3")
			if timeout, ok := errors.AsType[*control.TimeoutError](err); !ok || !slices.Equal(timeout.Missing, []int{0, 2, 3}) {
				g.Errorf("got %#v", err)
			}
		}
		g.fails(errorOf(c.BroadcastRecv(g.ctx, "e")), context.DeadlineExceeded, "no rank has sent")
		g.fails(errorOf(c.ScatterRecv(g.ctx, "f")), context.DeadlineExceeded, "no rank has sent")
	})
}

func TestAStalledStoreDoesNotHoldACallPastItsDeadline(t *testing.T) {
	inGroup(t, 2, func(g *group) {
		g.store.stalled = true
		ctx, cancel := context.WithTimeout(g.ctx, time.Hour)
		defer cancel()
		start := time.Now()
		g.fails(g.ranks[0].Barrier(ctx, "k"), context.DeadlineExceeded, "the store did not answer")
		if late := time.Since(start) - time.Hour; late < 0 || late > 100*time.Millisecond {
			g.Errorf("returned %v after the deadline", late)
		}
	})
}

func TestAKeyServesOneCallOfAnyKind(t *testing.T) {
	inGroup(t, 1, func(g *group) {
		g.ok(g.ranks[0].Barrier(g.ctx, "k"))
		g.requireEmptyStore()
		g.fails(g.ranks[0].Barrier(g.ctx, "k"), control.ErrKeyReused, `barrier "k"`)
		g.fails(errorOf(g.ranks[0].BroadcastRecv(g.ctx, "k")), control.ErrKeyReused, `broadcast "k"`)
	})
}

func TestARankCannotCountTwice(t *testing.T) {
	inGroup(t, 3, func(g *group) {
		twin, _ := control.New(g.store, 1, 3)
		g.ok(g.ranks[1].Arrive(g.ctx, "k"))
		g.fails(twin.Arrive(g.ctx, "k"), control.ErrConflict, "also rank 1")
		g.fails(g.ranks[0].Barrier(g.ctx, "k"), context.DeadlineExceeded, "missing rank 2")
	})
}

func TestKeysDoNotCollideWithParts(t *testing.T) {
	inGroup(t, 2, func(g *group) {
		for _, key := range []string{"a/1", "a/root", "a/done1", "a/", "a1"} {
			g.ok(g.ranks[1].BroadcastSend(g.ctx, key, nil))
		}
		g.fails(errorOf(g.ranks[0].GatherRecv(g.ctx, "a", nil)), context.DeadlineExceeded, "missing rank 1")
	})
}

func TestASecondRootIsRefused(t *testing.T) {
	inGroup(t, 3, func(g *group) {
		const both = "ranks 0 and 1 both act as the root"
		g.ok(g.ranks[0].BroadcastSend(g.ctx, "b", []byte("first")))
		g.fails(g.ranks[1].BroadcastSend(g.ctx, "b", []byte("second")), control.ErrConflict, both)
		if value, err := g.ranks[2].BroadcastRecv(g.ctx, "b"); string(value) != "first" {
			g.Errorf("got %q, %v", value, err)
		}
		g.requireEmptyStore()
		g.ok(errorOf(g.ranks[0].ScatterSend(g.ctx, "s", make([][]byte, 3))))
		g.fails(errorOf(g.ranks[1].ScatterSend(g.ctx, "s", make([][]byte, 3))), control.ErrConflict, both)
		g.fails(errorOf(g.ranks[0].GatherRecv(g.ctx, "g", nil)), context.DeadlineExceeded, "missing ranks 1-2")
		g.fails(errorOf(g.ranks[1].GatherRecv(g.ctx, "g", nil)), control.ErrConflict, both)
	})
}

func TestRanksThatDisagreeOnTheKindFindOut(t *testing.T) {
	inGroup(t, 2, func(g *group) {
		g.ok(g.ranks[0].Arrive(g.ctx, "k"))
		g.fails(errorOf(g.ranks[1].AllSum(g.ctx, "k", 1)), control.ErrConflict, "rank 0 called barrier")
		g.requireEmptyStore()
	})
}

func TestArgumentsAreChecked(t *testing.T) {
	inGroup(t, 2, func(g *group) {
		g.fails(errorOf(control.New(nil, 0, 1)), control.ErrInvalid, "nil")
		for _, bad := range [][2]int{{-1, 2}, {2, 2}, {0, 0}} {
			g.fails(errorOf(control.New(g.store, bad[0], bad[1])), control.ErrInvalid, "not a rank")
		}
		g.fails(errorOf(g.ranks[0].ScatterSend(g.ctx, "short", make([][]byte, 1))), control.ErrInvalid, "for 2 ranks")
		g.fails(errorOf(g.ranks[0].ScatterSend(g.ctx, "long", make([][]byte, 3))), control.ErrInvalid, "for 2 ranks")
		g.fails(g.ranks[0].Arrive(g.ctx, strings.Repeat("k", control.MaxKeySize+1)), control.ErrInvalid, "limit is 1024")
	})
}

func TestFailedCallsFreeTheirKeys(t *testing.T) {
	inGroup(t, 2, func(g *group) {
		g.fails(g.ranks[0].Barrier(g.ctx, "late"), context.DeadlineExceeded, "missing rank 1")
		g.ok(g.ranks[1].Barrier(g.ctx, "late"))

		cancelled, cancel := context.WithCancel(g.ctx)
		cancel()
		g.ok(g.ranks[0].Arrive(g.ctx, "cancelled"))
		g.fails(g.ranks[1].Barrier(cancelled, "cancelled"), context.Canceled, "barrier")

		outage := errors.New("outage")
		g.store.locked(func() { g.store.failure = outage })
		g.each(func(_ int, c *control.Collectives) {
			g.fails(c.Barrier(g.ctx, "outage"), outage, "barrier")
			g.fails(c.Flush(g.ctx), outage, "freeing")
		})
		g.store.locked(func() { g.store.failure = nil })
		g.requireEmptyStore()
	})
}
