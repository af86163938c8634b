package muster_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/sim"
)

// fourGroups returns the whole group, its reverse, its halves, and its even and odd ranks.
func fourGroups(ctx context.Context, g *muster.Group) ([]*muster.Group, error) {
	reversed, err1 := g.Split(ctx, 0, -g.Rank())
	half, err2 := g.Split(ctx, 2*g.Rank()/g.Size(), 0)
	parity, err3 := g.Split(ctx, g.Rank()%2, 0)
	return []*muster.Group{g, reversed, half, parity}, errors.Join(err1, err2, err3)
}

// randomCalls keeps 20 calls outstanding over 4 groups of equal subgroups, and waits for them in any order.
func randomCalls(total int) program {
	return func(ctx context.Context, world *muster.Group) error {
		groups, err := fourGroups(ctx, world)
		if err != nil {
			return err
		}
		type started struct {
			trial
			work *muster.Work
		}
		var outstanding []started
		r, ops := rand.New(rand.NewPCG(7, 8)), algorithms.Operations()
		for i := 0; i < total || len(outstanding) > 0; i++ {
			if len(outstanding) == 20 || i >= total {
				k := r.IntN(len(outstanding))
				if err := errors.Join(outstanding[k].work.Wait(), outstanding[k].verify()); err != nil {
					return err
				}
				outstanding = slices.Delete(outstanding, k, k+1)
			}
			if i >= total {
				continue
			}
			g, count := groups[r.IntN(4)], r.IntN(20)
			if r.IntN(100) == 0 {
				count = r.IntN(3000)
			}
			s := drawSpec(r, ops[r.IntN(len(ops))], g.Size(), count)
			next := started{drawTrial(r, g, s, true), new(muster.Work)}
			options := []muster.Option{muster.Async(next.work)}
			if r.IntN(3) == 0 && s.op != algorithms.Transfer {
				options = append(options, muster.Name(fmt.Sprint("name ", r.IntN(5))))
			}
			if err := next.call(ctx, options...); err != nil {
				return err
			}
			outstanding = append(outstanding, next)
		}
		return nil
	}
}

func TestAHundredThousandRandomCalls(t *testing.T) {
	live(t, 4, muster.Config{ChunkSize: 1024}, randomCalls(100_000/slowdown))
}

func TestRandomCallsOnEveryKindOfLink(t *testing.T) {
	everywhere(t, 6, muster.Config{ChunkSize: 512, Rails: 2}, randomCalls(1000/slowdown))
}

func TestNamedCallsPairByNameNotByOrder(t *testing.T) {
	everywhere(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) (err error) {
		buffers := map[string][]int{}
		for i := range 8 {
			buffers[fmt.Sprint("layer ", i)] = slices.Repeat([]int{i}, 100)
		}
		var works []*muster.Work
		for name, buffer := range buffers {
			works = append(works, new(muster.Work))
			err = errors.Join(err, muster.AllReduce(ctx, g, buffer, buffer, muster.Sum, muster.Name(name), muster.Async(works[len(works)-1])))
		}
		for _, work := range works {
			err = errors.Join(err, work.Wait())
		}
		for i := range 8 {
			err = errors.Join(err, equal(buffers[fmt.Sprint("layer ", i)], slices.Repeat([]int{3 * i}, 100)))
		}
		return err
	})
}

func TestManyGoroutinesShareAGroup(t *testing.T) {
	overEachLink(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		errs := make([]error, 8)
		var running sync.WaitGroup
		for i := range errs {
			running.Go(func() {
				for round := 0; round < 100 && errs[i] == nil; round++ {
					data := slices.Repeat([]int{i + round}, 1+i*i*100)
					errs[i] = errors.Join(muster.AllReduce(ctx, g, data, data, muster.Sum, muster.Name(fmt.Sprint(i))),
						equal(data, slices.Repeat([]int{3 * (i + round)}, len(data))))
				}
			})
		}
		running.Wait()
		return errors.Join(errs...)
	})
}

func TestAStartedCallGoesOnWhileItsCallerIsAway(t *testing.T) {
	peerDone := make(chan struct{})
	overEachLink(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 1 {
			defer func() { peerDone <- struct{}{} }()
			return sumOf[int](ctx, g, 1<<20)
		}
		var work muster.Work
		err := sumOf[int](ctx, g, 1<<20, muster.Async(&work))
		<-peerDone
		return errors.Join(err, work.Wait(), equal([]bool{work.Done()}, []bool{true}))
	})
}

func TestAnUnmatchedCallHoldsUpNoOther(t *testing.T) {
	huge := make([]byte, 256<<20)
	everywhere(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		other, err := g.Split(ctx, 0, 0)
		if err != nil {
			return err
		}
		stuck, cancel := context.WithCancel(ctx)
		defer cancel()
		works := make([]muster.Work, pick(g, 0, 4, 0)) // Together they use up the link's budget.
		for i := range works {
			err = errors.Join(err, muster.Broadcast(stuck, other, huge, 0, muster.Async(&works[i])))
		}
		for range 20 {
			err = errors.Join(err, stillWorks(ctx, g), sumOf[int](ctx, g, 100_000))
		}
		for i := range works {
			err = errors.Join(err, equal([]bool{works[i].Done()}, []bool{false}))
		}
		cancel()
		for i := range works {
			err = errors.Join(err, says(works[i].Wait(), "context canceled"))
		}
		return errors.Join(err, stillWorks(ctx, g))
	})
}

func TestCloseFinishesACallWhoseHandleWasDropped(t *testing.T) {
	simulate(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		want := series(1<<19, func(i int) int { return i })
		if g.Rank() == 0 {
			return muster.Broadcast(ctx, g, want, 0, muster.Async(new(muster.Work)))
		}
		sim.Sleep(ctx, 2*time.Second)
		got := make([]int, len(want))
		return errors.Join(muster.Broadcast(ctx, g, got, 0), equal(got, want))
	})
}

func TestCloseGivesUpOnACallThatCannotFinish(t *testing.T) {
	var work muster.Work
	_, err := sim.Run(sim.Config{Ranks: 2}, func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 0 {
			return muster.Barrier(ctx, g, muster.Async(&work))
		}
		sim.Sleep(ctx, time.Hour)
		return nil
	})
	if err := says(err, "close gave up after 30s: calls were still unfinished"); err != nil || !errors.Is(work.Wait(), muster.ErrClosed) {
		t.Fatal(err, work.Wait())
	}
}

func TestWaitForGivesUpAndLeavesTheCallRunning(t *testing.T) {
	everywhere(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		data := []int{7 * g.Rank()}
		if g.Rank() == 1 {
			return errors.Join(muster.Barrier(ctx, g), muster.Send(ctx, g, data, 0, 0))
		}
		var work muster.Work
		err := muster.Recv(ctx, g, data, 1, 0, muster.Async(&work))
		early := work.WaitFor(5 * time.Millisecond)
		err = errors.Join(err, muster.Barrier(ctx, g))
		return errors.Join(err, equal([]bool{early, work.WaitFor(time.Minute)}, []bool{false, true}), work.Wait(), equal(data, []int{7}))
	})
}
