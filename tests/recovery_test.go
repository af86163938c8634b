package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster"
)

// sumAcrossLoss makes calls until one fails, and goes on until it has finished one in a new group.
// Deaths that come together may take more than one view.
var sumAcrossLoss = newScenario("sum-across-loss", func(ctx context.Context, g *muster.Group) error {
	dst, firstRank := make([]byte, 256<<10), g.Rank()
	err := sumPayloads(ctx, g, dst)
	for fmt.Println("working"); err == nil; err = sumPayloads(ctx, g, dst) {
		time.Sleep(time.Millisecond) // Many of these groups run at once.
	}
	for err != nil {
		if err = reportLoss(err); err != nil {
			return err
		}
		if g, err = g.Next(ctx); errors.Is(err, muster.ErrEvicted) {
			fmt.Println("evicted:", err)
			return nil
		} else if err != nil {
			return err
		}
		err = sumPayloads(ctx, g, dst)
	}
	fmt.Printf("rank %d went on as rank %d of %d\n", firstRank, g.Rank(), g.Size())
	<-cues
	return nil
})

func startWorking(t *testing.T, size int, transport string) []*process {
	t.Helper()
	ranks := startRanks(t, size, transport, sumAcrossLoss)
	for _, p := range ranks {
		p.expect("^working$")
	}
	return ranks
}

// goOn checks that the survivors have formed a group in their old order.
func goOn(survivors []*process) {
	for rank, p := range survivors {
		p.t.Helper()
		p.expect(fmt.Sprintf(`went on as rank %d of %d$`, rank, len(survivors)))
	}
}

func resumeAll(members []*process) {
	for _, p := range members {
		p.t.Helper()
		p.resume()
	}
}

func TestSurvivorsOfAnyRankNameItAndGoOn(t *testing.T) {
	t.Parallel()
	for size := 2; size <= 4; size++ {
		for victim := range size {
			t.Run(fmt.Sprintf("size=%d/victim=%d", size, victim), func(t *testing.T) {
				overTransports(t, func(t *testing.T, transport string) {
					ranks := startWorking(t, size, transport)
					ranks[victim].kill()
					goOn(without(ranks, victim))
					resumeAll(without(ranks, victim))
					survivorsName(t, ranks, victim)
				})
			})
		}
	}
}

// No majority is left, so this takes proof that the others have exited.
func TestOneRankOutlivesAllOthersOnItsHost(t *testing.T) {
	t.Parallel()
	for _, survivor := range []int{0, 3} {
		t.Run(fmt.Sprint("survivor=", survivor), func(t *testing.T) {
			overTransports(t, func(t *testing.T, transport string) {
				ranks := startWorking(t, 4, transport)
				for _, p := range without(ranks, survivor) {
					p.signal(os.Kill)
				}
				goOn(ranks[survivor:][:1])
				ranks[survivor].resume()
				ranks[survivor].exits(0)
			})
		})
	}
}

func TestStoppedRankIsEvictedAndToldSo(t *testing.T) {
	t.Parallel()
	var alongside sync.WaitGroup // All of these spend seconds waiting.
	defer alongside.Wait()
	alongside.Go(func() { t.Run("and catches up under RunSteps", evictedRankCatchesUp) })
	overTransports(t, func(t *testing.T, transport string) {
		ranks, victim := startWorking(t, 3, transport), map[string]int{"shm": 0, "tcp": 2}[transport]
		stopped := time.Now()
		ranks[victim].signal(syscall.SIGSTOP)
		goOn(without(ranks, victim))
		evicted := time.Now()
		ranks[victim].signal(syscall.SIGCONT)
		ranks[victim].exits(0).expect("^evicted: ")
		t.Logf("the others went on %v after SIGSTOP, and it was told %v after SIGCONT", evicted.Sub(stopped), time.Since(evicted))
		resumeAll(without(ranks, victim))
		survivorsName(t, ranks, victim)
	})
}

func evictedRankCatchesUp(t *testing.T) {
	ranks := startRanks(t, 3, "shm", stepSteadily)
	awaitSize(ranks, 3)
	ranks[0].signal(syscall.SIGSTOP)
	awaitSize(ranks[1:], 2)
	ranks[0].signal(syscall.SIGCONT)
	awaitSize(ranks, 3)
	finishSteps(t, ranks)
}

var dieAfterJoin = newScenario("die-after-join", func(ctx context.Context, g *muster.Group) error {
	if g.Rank() == 0 {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	return reportLoss(muster.Barrier(ctx, g))
})

// The others hear from rank 0 that the first view is agreed. It takes several tries to meet the race.
func TestARankThatDiesRightAfterJoinFailsNoOtherJoin(t *testing.T) {
	t.Parallel()
	for range 20 {
		for _, p := range startRanks(t, 7, "tcp", dieAfterJoin)[1:] {
			p.expect(`^lost \[0\]`)
		}
	}
}
