package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster"
)

func withMaxSize(size int) string { return fmt.Sprint("MUSTER_MAX_SIZE=", size) }

// startUntil returns once a process has logged how far it has got.
func startUntil(t *testing.T, logged string, env ...string) *process {
	t.Helper()
	p := startRank(t, stepSteadily, slices.Concat(env, []string{"MUSTER_LOG=debug"})...)
	p.expect(logged)
	return p
}

const seedReached, groupFound = "memberlist: Initiating push/pull", "found the group, and waiting to be let in"

func isToldOfTheEnd(spare *process) {
	spare.t.Helper()
	spare.exits(1).expect("^muster: cannot join: .*" + regexp.QuoteMeta(strings.TrimPrefix(muster.ErrEnded.Error(), "muster: ")))
}

func TestGroupGrowsToItsMaximumAndASpareTakesOver(t *testing.T) {
	t.Parallel()
	overTransports(t, func(t *testing.T, transport string) {
		env := append(introduce(t, 2, transport), withMaxSize(3))
		members := []*process{startRank(t, stepSteadily, env...), startRank(t, stepSteadily, env...)}
		awaitSize(members, 2)
		members = append(members, startRank(t, stepSteadily, env...))
		awaitSize(members, 3)

		spare := startUntil(t, groupFound, env...)
		awaitSize(members, 3)
		if len(spare.commits()) > 0 {
			t.Error("a spare was admitted to a full group")
		}
		dead := members[0]
		dead.kill()
		members[0] = spare
		awaitSize(members, 3)

		unneeded := startUntil(t, groupFound, env...)
		finishSteps(t, members, dead)
		isToldOfTheEnd(unneeded)
	})
}

// Five processes are enough for two first views that share no member.
func TestMoreProcessesThanSizeFormOneGroup(t *testing.T) {
	t.Parallel()
	for size := 1; size <= 2; size++ {
		t.Run(fmt.Sprint("launcher/size=", size), func(t *testing.T) { formCrowd(t, introduce(t, size, "shm"), "") })
		t.Run(fmt.Sprint("member/size=", size), func(t *testing.T) {
			seed := freeAddress(t)
			formCrowd(t, settings(seed, fmt.Sprint("MUSTER_SIZE=", size), "MUSTER_TRANSPORT=tcp"), seed)
		})
	}
}

// formCrowd starts 5 processes at once, of which the last listens at the address given.
func formCrowd(t *testing.T, env []string, listen string) {
	var members []*process
	for _, address := range []string{"", "", "", "", listen} {
		members = append(members, startRank(t, stepSteadily, append(env, withMaxSize(5), "MUSTER_LISTEN="+address)...))
	}
	awaitSize(members, 5)
	finishSteps(t, members)
}

func TestGroupBelowItsMinimumWaitsForANewcomer(t *testing.T) {
	t.Parallel()
	env := append(introduce(t, 2, "shm"), withMaxSize(2), "MUSTER_MIN_SIZE=2")
	dead, survivor := startRank(t, stepSteadily, append(env, withRank(0))...), startRank(t, stepSteadily, append(env, withRank(1))...)
	awaitSize([]*process{dead, survivor}, 2)
	dead.kill()
	time.Sleep(500 * time.Millisecond) // Time to go on alone, if it were going to.
	members := []*process{startRank(t, stepSteadily, append(env, withRank(0))...), survivor}
	awaitSize(members, 2)
	finishSteps(t, members, dead)
	for _, c := range survivor.commits() {
		if c.rank != 1 || c.size != 2 {
			t.Errorf("the survivor committed step %d as rank %d of %d", c.step, c.rank, c.size)
		}
	}
}

// The new seed knows of nobody, so the group has to find it.
func TestRestartedSeedJoinsAndLetsOthersIn(t *testing.T) {
	t.Parallel()
	overTransports(t, func(t *testing.T, transport string) {
		seed := freeAddress(t)
		env := settings(seed, withMaxSize(3), "MUSTER_TRANSPORT="+transport)
		startSeed := func() *process { return startRank(t, stepSteadily, append(env, "MUSTER_LISTEN="+seed)...) }
		dead, survivor := startSeed(), startRank(t, stepSteadily, env...)
		awaitSize([]*process{dead, survivor}, 2)
		dead.kill()
		awaitSize([]*process{survivor}, 1)
		members := []*process{startSeed(), survivor}
		awaitSize(members, 2)
		members = append(members, startRank(t, stepSteadily, env...))
		awaitSize(members, 3)
		finishSteps(t, members, dead)
	})
}

// holdings counts a process's descriptors and its mappings of shared memory.
func (p *process) holdings() int {
	p.t.Helper()
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.cmd.Process.Pid))
	must(p.t, err)
	mappings, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", p.cmd.Process.Pid))
	must(p.t, err)
	return len(descriptors) + strings.Count(string(mappings), "memfd:")
}

func TestReplacementsLeaveNothingBehindInASurvivor(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("reads /proc")
	}
	t.Parallel()
	const replacements = 16
	env := append(introduce(t, 2, "shm"), withMaxSize(2))
	members := []*process{startRank(t, stepSteadily, env...), startRank(t, stepSteadily, env...)}
	awaitSize(members, 2)
	before := members[0].holdings()
	var dead []*process
	for range replacements {
		members[1].kill()
		dead, members[1] = append(dead, members[1]), startRank(t, stepSteadily, env...)
		awaitSize(members[1:], 2)
	}
	// Gossip opens a connection now and then.
	members[0].await(fmt.Sprint("step with its holdings back near ", before), func() bool { return members[0].holdings() < before+replacements/2 })
	finishSteps(t, members, dead...)
}

func TestGroupFormsThoughARankDiedWhileWaitingForIt(t *testing.T) {
	t.Parallel()
	env := append(introduce(t, 4, "shm"), withMaxSize(4))
	dead := startUntil(t, seedReached, append(env, withRank(3))...)
	members := []*process{startUntil(t, seedReached, append(env, withRank(2))...), startUntil(t, seedReached, append(env, withRank(1))...)}
	dead.kill()
	members = append(members, startUntil(t, seedReached, append(env, withRank(0))...))
	time.Sleep(300 * time.Millisecond) // Time to try several lists that hold the dead one.
	members = append(members, startRank(t, stepSteadily, append(env, withRank(3))...))
	awaitSize(members, 4)
	finishSteps(t, members)
}

var dieWithRankZero = newScenario("die-with-rank-zero", func(context.Context, *muster.Group) error {
	return errors.Join(syscall.Kill(parameter("RANK_ZERO"), syscall.SIGKILL), syscall.Kill(os.Getpid(), syscall.SIGKILL))
})

// The survivor needs the will of a member that it has only just heard of.
func TestSurvivorOutlivesRankZeroAndANewcomerAtOnce(t *testing.T) {
	t.Parallel()
	overTransports(t, func(t *testing.T, transport string) {
		env := append(introduce(t, 2, transport), withMaxSize(3))
		dead, survivor := startRank(t, stepSteadily, append(env, withRank(0))...), startRank(t, stepSteadily, append(env, withRank(1))...)
		awaitSize([]*process{dead, survivor}, 2)
		startRank(t, dieWithRankZero, append(env, with("RANK_ZERO", dead.cmd.Process.Pid))...).exits(signalled)
		awaitSize([]*process{survivor}, 1)
	})
}
