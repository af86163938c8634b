package tests

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"

	"github.com/muster/muster/internal/host"
)

var transports = []string{"shm", "tcp"}

// startRank starts one process, whose MUSTER_* variables are just those given.
func startRank(t *testing.T, s scenario, env ...string) *process {
	t.Helper()
	return wrapper(nil).startRank(t, s, env...)
}

// wrapper is a command that changes its surroundings, and then becomes the program that follows it.
type wrapper []string

func (w wrapper) command(args ...string) *exec.Cmd {
	args = slices.Concat(w, args)
	return exec.Command(args[0], args[1:]...)
}

func (w wrapper) startRank(t *testing.T, s scenario, env ...string) *process {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	return start(t, w.command(self), slices.Concat(env, []string{scenarioVariable + "=" + string(s)})...)
}

// startRanks starts a whole group, and returns its processes by rank.
func startRanks(t *testing.T, size int, transport string, s scenario, env ...string) []*process {
	t.Helper()
	return wrapper(nil).startRanks(t, size, transport, s, env...)
}

func (w wrapper) startRanks(t *testing.T, size int, transport string, s scenario, env ...string) []*process {
	t.Helper()
	env = slices.Concat(env, introduce(t, size, transport))
	ranks := make([]*process, size)
	for rank := range ranks {
		ranks[rank] = w.startRank(t, s, append(env, withRank(rank))...)
	}
	return ranks
}

// introduce runs a seed that is no member, as `muster run` does, and returns the settings of its group.
func introduce(t *testing.T, size int, transport string) []string {
	t.Helper()
	secret := rand.Text()
	seed, stop, err := host.Introduce(t.Context(), host.Options{Size: size, Secret: secret})
	must(t, err)
	t.Cleanup(stop)
	return []string{fmt.Sprint("MUSTER_SIZE=", size), "MUSTER_SEEDS=" + seed, "MUSTER_SECRET=" + secret, "MUSTER_TRANSPORT=" + transport}
}

func allSucceed(t *testing.T, ranks []*process) {
	t.Helper()
	for _, p := range ranks {
		p.exits(0)
	}
}

// overTransports runs a subtest per transport, all at once. These tests mostly wait,
// and t.Parallel would run only one per core.
func overTransports(t *testing.T, test func(t *testing.T, transport string)) {
	var subtests sync.WaitGroup
	for _, transport := range transports {
		subtests.Go(func() { t.Run(transport, func(t *testing.T) { test(t, transport) }) })
	}
	subtests.Wait()
}
