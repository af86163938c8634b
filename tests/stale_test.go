package tests

import (
	"syscall"
	"testing"
)

// leaveStaleRank kills a job's seed, and returns its other rank, stopped until the test wants it to speak.
func leaveStaleRank(t *testing.T, seed, address string) *process {
	t.Helper()
	first := startRank(t, callAfterPause, settings(seed, withRank(0), "MUSTER_LISTEN="+seed)...)
	stale := startRank(t, callAfterPause, settings(seed, withRank(1), "MUSTER_LISTEN="+address)...)
	first.expect("^paused$")
	stale.expect("^paused$")
	stale.signal(syscall.SIGSTOP)
	first.kill()
	return stale
}

func TestStaleRankIsRefusedWhileTheNewJobForms(t *testing.T) {
	t.Parallel()
	seed, address := freeAddress(t), freeAddress(t)
	stale := leaveStaleRank(t, seed, address)
	first := startSeeking(t, settings(seed, withRank(0), "MUSTER_LISTEN="+seed)...)
	stale.signal(syscall.SIGCONT)
	first.expect("turned a connection away.*it has no view yet")
	// The stale rank holds one of the job's usual seed ports.
	second := startRank(t, sumOnce, settings(address+","+seed, withRank(1))...)
	allSucceed(t, []*process{first, second})
	stale.resume()
	stale.exits(0).expect(`^lost \[0\]`)
}

func TestStaleRankIsRefusedOnceTheNewJobRuns(t *testing.T) {
	t.Parallel()
	seed := freeAddress(t)
	stale := leaveStaleRank(t, seed, freeAddress(t))
	ranks := []*process{
		startRank(t, sumSteadily, settings(seed, withRank(0), "MUSTER_LISTEN="+seed, "MUSTER_LOG=debug")...),
		startRank(t, sumSteadily, settings(seed, withRank(1))...),
	}
	awaitWork(ranks)
	stale.signal(syscall.SIGCONT)
	ranks[0].expect("turned a connection away.*has its 2 members already")
	stale.resume()
	stale.exits(0).expect(`^lost \[0\]`)
	finishWork(t, ranks)
}
