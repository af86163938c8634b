package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/muster/muster"
)

// reportLoss prints a PeerLostError for the test to check, and fails on anything else.
func reportLoss(err error) error {
	lost, ok := errors.AsType[*muster.PeerLostError](err)
	if !ok {
		return errors.Join(errors.New("want a PeerLostError, got:"), err)
	}
	fmt.Printf("lost %v: %v\n", lost.Ranks, lost)
	return nil
}

// survivorsName checks that every other rank blames the victim alone, and closes cleanly.
func survivorsName(t *testing.T, ranks []*process, victim int) {
	t.Helper()
	for _, p := range without(ranks, victim) {
		p.exits(0).expect(fmt.Sprintf(`^lost \[%d\]: .*\brank %[1]d\b`, victim))
	}
}

func without(ranks []*process, rank int) []*process {
	return slices.Concat(ranks[:rank], ranks[rank+1:])
}

var callAfterPause = newScenario("call-after-pause", func(ctx context.Context, g *muster.Group) error {
	pause()
	return reportLoss(sumPayloads(ctx, g, make([]byte, 64)))
})

// signalBeforeCall signals one of 4 ranks, which is enough for some to have no link to it.
func signalBeforeCall(t *testing.T, transport string, victim int, signal syscall.Signal) {
	t.Helper()
	ranks := startRanks(t, 4, transport, callAfterPause)
	for _, p := range ranks {
		p.expect("^paused$")
	}
	ranks[victim].signal(signal)
	if signal == syscall.SIGKILL {
		ranks[victim].exits(signalled)
	}
	for _, p := range without(ranks, victim) {
		p.resume()
	}
	survivorsName(t, ranks, victim)
}

func TestRankKilledBeforeACallIsNamed(t *testing.T) {
	t.Parallel()
	forEachVictim(t, func(t *testing.T, transport string, victim int) {
		signalBeforeCall(t, transport, victim, syscall.SIGKILL)
	})
}

func TestStoppedRankIsNamed(t *testing.T) {
	t.Parallel()
	overTransports(t, func(t *testing.T, transport string) { signalBeforeCall(t, transport, 1, syscall.SIGSTOP) })
}

var dieInCall = newScenario("die-in-call", func(ctx context.Context, g *muster.Group) error {
	dst := make([]byte, 32<<20)
	if g.Rank() == parameter("VICTIM") {
		go dieOnceWritten(dst)
	}
	for { // On a busy machine a call can finish before the victim is dead.
		if err := sumPayloads(ctx, g, dst); err != nil {
			return reportLoss(err)
		}
	}
})

// dieOnceWritten kills this process when a call starts to fill dst. It races with the call on purpose.
//
//go:norace
func dieOnceWritten(dst []byte) {
	for ; ; runtime.Gosched() {
		for i := 0; i < len(dst); i += 64 << 10 {
			if dst[i] != 0 {
				exitOn(syscall.Kill(os.Getpid(), syscall.SIGKILL))
			}
		}
	}
}

func TestRankKilledInALargeCallIsNamed(t *testing.T) {
	t.Parallel()
	forEachVictim(t, func(t *testing.T, transport string, victim int) {
		ranks := startRanks(t, 4, transport, dieInCall, with("VICTIM", victim))
		ranks[victim].exits(signalled)
		survivorsName(t, ranks, victim)
	})
}

// forEachVictim tries the root and a leaf of the tree along which 4 ranks first link up.
func forEachVictim(t *testing.T, test func(t *testing.T, transport string, victim int)) {
	for _, victim := range []int{0, 3} {
		t.Run(fmt.Sprint("victim=", victim), func(t *testing.T) {
			overTransports(t, func(t *testing.T, transport string) { test(t, transport, victim) })
		})
	}
}
