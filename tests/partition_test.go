package tests

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster"
)

// In the usual 90 s, gossip forgets the other side. The seed is tried on each.
func TestNamespacePartitionLetsOneSideCommitAndHeals(t *testing.T) {
	needNamespaces(t, "nft")
	t.Parallel()
	var subtests sync.WaitGroup
	for seedRank, seed := range map[int]string{0: seedOnA, 3: ipB + ":7946"} {
		subtests.Go(func() { t.Run(fmt.Sprint("seed=", seedRank), func(t *testing.T) { partition(t, seedRank, seed) }) })
	}
	subtests.Wait()
}

func partition(t *testing.T, seedRank int, seed string) {
	spell := durationFrom(t, "MUSTER_TEST_PARTITION", 90*time.Second)
	a, b := twoMachines(t)
	var ranks []*process
	for rank, m := range []*machine{a, a, b, b} {
		env := []string{"MUSTER_SIZE=4", withRank(rank), fmt.Sprint("MUSTER_JOIN_TIMEOUT=", spell+time.Minute)}
		if rank == seedRank {
			env = append(env, "MUSTER_LISTEN="+seed)
		}
		ranks = append(ranks, m.member(stepSteadily, seed, env...))
	}
	awaitSize(ranks, 4)

	cut := time.Now()
	for _, m := range []*machine{a, b} {
		m.filter("filter hook input priority 0", "iifname eth0 drop")
	}
	awaitSize(ranks[:2], 2)
	t.Logf("the side with rank 0 went on after %v", time.Since(cut))
	time.Sleep(time.Until(cut.Add(spell)))
	awaitSize(ranks[:2], 2)
	for _, p := range ranks[2:] {
		if views := p.views(); len(views) != 1 {
			t.Errorf("the side without rank 0 committed in views %v", views)
		}
	}

	healed := time.Now()
	a.stopFiltering()
	b.stopFiltering()
	awaitSize(ranks, 4)
	t.Logf("the group was whole %v after the healing", time.Since(healed))
	finishSteps(t, ranks)
}

const resetPayload = 64 << 20

var sumAcrossReset = newScenario("sum-across-reset", func(ctx context.Context, g *muster.Group) error {
	dst := make([]byte, resetPayload)
	if err := reportLoss(sumPayloads(ctx, g, dst)); err != nil {
		return err
	}
	pause()
	for { // The far end of a link may hear of the reset only in the next view.
		next, err := g.Next(ctx)
		if g = next; err == nil {
			fmt.Printf("rank %d of %d\n", g.Rank(), g.Size())
			err = sumPayloads(ctx, g, dst)
		}
		if _, lost := errors.AsType[*muster.PeerLostError](err); !lost || g.View().Number > 4 {
			return err
		}
	}
})

func TestNamespaceResetLinkFailsACallAndEvictsNobody(t *testing.T) {
	needNamespaces(t, "nft")
	t.Parallel()
	a, b := twoMachines(t)
	// The rule picks out connections that are in the middle of the call, and so spares gossip.
	b.filter("filter hook input priority 0", fmt.Sprintf("iifname eth0 meta l4proto tcp ct bytes > %d reject with tcp reset", resetPayload/2))
	ranks := spread(a, b, sumAcrossReset, seedOnA)
	for _, p := range ranks {
		p.expect("^paused$")
	}
	b.stopFiltering()
	resumeAll(ranks)
	for rank, p := range ranks {
		p.exits(0).expect(fmt.Sprintf("^rank %d of 4$", rank))
	}
}
