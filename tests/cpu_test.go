package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"testing"
	"time"

	"github.com/muster/muster"
)

// These tests are not parallel: they would starve the others.

// onTwoCores keeps processes to the first two cores that this one may use.
func onTwoCores(t *testing.T) wrapper {
	t.Helper()
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		t.Skip("cannot tell which cores are allowed: ", err)
	}
	allowed := regexp.MustCompile(`Cpus_allowed_list:\s*(\d+)(-?)`).FindStringSubmatch(string(status))
	var first int
	_, err = fmt.Sscan(allowed[1], &first)
	must(t, err)
	return wrapper{"taskset", "--cpu-list", fmt.Sprint(first, "-", first+len(allowed[2]))}
}

// sumOften has enough calls that ranks which spin away their time slices would not finish.
var sumOften = newScenario("sum-often", func(ctx context.Context, g *muster.Group) error {
	for range 300 {
		if err := sumPayloads(ctx, g, make([]byte, 1<<10)); err != nil {
			return err
		}
	}
	return nil
})

func TestSixteenRanksFinishOnTwoCores(t *testing.T) {
	overTransports(t, func(t *testing.T, transport string) {
		allSucceed(t, onTwoCores(t).startRanks(t, 16, transport, sumOften))
	})
}

// onHalfACore makes a cgroup, under either version's layout, and removes it after its processes.
func onHalfACore(t *testing.T) wrapper {
	t.Helper()
	root, file, quota := "/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "50000"
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		root, file, quota = "/sys/fs/cgroup", "cpu.max", "50000 100000"
	}
	group, err := os.MkdirTemp(root, "muster-test-")
	if err != nil {
		t.Skip("cannot make a cgroup: ", err)
	}
	t.Cleanup(func() { must(t, os.Remove(group)) })
	limit, err := os.OpenFile(filepath.Join(group, file), os.O_WRONLY, 0)
	if err != nil {
		t.Skip("the cgroup has no CPU quota: ", err)
	}
	_, err = limit.WriteString(quota)
	if err = errors.Join(err, limit.Close()); err != nil {
		t.Skip("cannot set a CPU quota: ", err)
	}
	return wrapper{"sh", "-c", `echo $$ >"$0" && exec "$@"`, filepath.Join(group, "cgroup.procs")}
}

func TestRanksFinishOnHalfACore(t *testing.T) {
	overTransports(t, func(t *testing.T, transport string) {
		allSucceed(t, onHalfACore(t).startRanks(t, 8, transport, sumOften))
	})
}

// spin keeps several threads busy for each core, until it is killed.
var spin = newScenario("spin", func(ctx context.Context, _ *muster.Group) error {
	threads := 4 * runtime.NumCPU()
	runtime.GOMAXPROCS(threads + 1)
	for range threads {
		go func() {
			for ctx.Err() == nil {
			}
		}()
	}
	pause()
	return nil
})

func TestHugeSpellOfSaturatedCPUsEvictsNobody(t *testing.T) {
	needMinutes(t)
	workOnSaturatedCPUs(t, durationFrom(t, "MUSTER_TEST_SATURATE", time.Minute))
}

func workOnSaturatedCPUs(t *testing.T, spell time.Duration) {
	cores := onTwoCores(t)
	cores.startRank(t, spin).expect("^paused$")
	overTransports(t, func(t *testing.T, transport string) {
		ranks := cores.startRanks(t, 4, transport, stepSteadily)
		awaitSize(ranks, 4)
		time.Sleep(spell)
		finishSteps(t, ranks)
		for rank, p := range ranks {
			if views := p.views(); len(views) != 1 {
				t.Errorf("rank %d went through views %v", rank, views)
			}
		}
		t.Logf("%d steps in %v", len(ranks[0].commits()), spell)
	})
}
