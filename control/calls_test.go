package control_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/control"
)

func TestEveryCallWithEveryRoot(t *testing.T) {
	for _, size := range []int{1, 2, 4, 7} {
		for _, unit := range []int{0, 3, 10_000} {
			values := make([][]byte, size)
			for rank := range values {
				values[rank] = bytes.Repeat([]byte{byte(rank)}, unit*((rank+1)%3))
			}
			inGroup(t, size, func(g *group) {
				g.each(func(rank int, _ *control.Collectives) {
					var calls sync.WaitGroup
					for root := range size {
						calls.Go(func() { g.makeEveryCall(rank, root, values) })
					}
					calls.Wait()
				})
				g.requireEmptyStore()
			})
		}
	}
}

func (g *group) makeEveryCall(rank, root int, values [][]byte) {
	c, size := g.ranks[rank], len(values)
	key := func(name string) string { return fmt.Sprint(name, root) }
	one := func(value []byte, err error) ([][]byte, error) { return [][]byte{value}, err }
	want := func(want ...[]byte) func([][]byte, error) {
		return func(got [][]byte, err error) {
			if g.Helper(); err != nil || !slices.EqualFunc(got, want, bytes.Equal) {
				g.Errorf("rank %d of %d, root %d: got %.8x, %v", rank, size, root, got, err)
			}
		}
	}
	g.ok(c.Barrier(g.ctx, key("barrier")))
	if rank == root {
		g.ok(c.BroadcastSend(g.ctx, key("broadcast"), values[root]))
		want(values...)(c.GatherRecv(g.ctx, key("gather"), values[rank]))
		want(values[rank])(one(c.ScatterSend(g.ctx, key("scatter"), values)))
	} else {
		want(values[root])(one(c.BroadcastRecv(g.ctx, key("broadcast"))))
		g.ok(c.GatherSend(g.ctx, key("gather"), values[rank]))
		want(values[rank])(one(c.ScatterRecv(g.ctx, key("scatter"))))
	}
	want(values...)(c.AllGather(g.ctx, key("all-gather"), values[rank]))
	if sum, err := c.AllSum(g.ctx, key("all-sum"), int64(-rank)); err != nil || sum != int64(-size*(size-1)/2) {
		g.Errorf("the sum over %d ranks is %d, %v", size, sum, err)
	}
}

func TestABarrierHoldsUntilTheLastArrives(t *testing.T) {
	inGroup(t, 3, func(g *group) {
		result := make(chan error, 1)
		go func() { result <- g.ranks[0].Barrier(g.ctx, "k") }()
		g.ok(g.ranks[1].Arrive(g.ctx, "k"))
		if synctest.Wait(); len(result) > 0 {
			g.Error("the barrier opened without rank 2")
		}
		g.ok(g.ranks[2].Arrive(g.ctx, "k"))
		g.ok(<-result)
	})
}

func TestSendersWaitForNobodyAndReceiversComeLateInAnyOrder(t *testing.T) {
	inGroup(t, 2, func(g *group) {
		early, late := g.ranks[0], g.ranks[1]
		g.ok(early.BroadcastSend(g.ctx, "b", []byte("1")))
		g.ok(early.GatherSend(g.ctx, "g", []byte("2")))
		g.ok(errorOf(early.ScatterSend(g.ctx, "s", [][]byte{nil, []byte("3")})))
		g.store.locked(func() {
			if g.store.requests != 3 {
				g.Errorf("three sends took %d round trips", g.store.requests)
			}
		})
		time.Sleep(24 * time.Hour)
		scattered, _ := late.ScatterRecv(g.ctx, "s")
		gathered, _ := late.GatherRecv(g.ctx, "g", nil)
		sent, _ := late.BroadcastRecv(g.ctx, "b")
		if got := fmt.Sprintf("%s %s %s", sent, gathered, scattered); got != "1 [2 ] 3" {
			g.Errorf("got %q", got)
		}
		time.Sleep(time.Second)
		if count := g.store.keyCount(); count != 0 {
			g.Errorf("%d keys were not freed in the background", count)
		}
	})
}

func TestAllSumWraps(t *testing.T) {
	inGroup(t, 2, func(g *group) {
		g.each(func(_ int, c *control.Collectives) {
			if sum, err := c.AllSum(g.ctx, "k", math.MaxInt64); sum != -2 || err != nil {
				g.Errorf("got %d, %v", sum, err)
			}
		})
	})
}

func TestAMillionCallsLeaveTheStoreEmpty(t *testing.T) {
	calls := 1_000_000
	if underRace || testing.Short() {
		calls = 20_000
	}
	inGroup(t, 2, func(g *group) {
		for i := range calls / 2 {
			key := strconv.Itoa(i)
			g.ok(g.ranks[i%2].BroadcastSend(g.ctx, key, nil))
			g.ok(errorOf(g.ranks[1-i%2].BroadcastRecv(g.ctx, key)))
		}
		// The fake clock has not moved, so this bound does not rest on the sweeper's timer.
		if count := g.store.keyCount(); count > 4096 {
			g.Errorf("%d keys have piled up", count)
		}
		g.requireEmptyStore()
	})
}
