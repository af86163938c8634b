package tests

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/muster/muster"
)

// runReplacing runs a script as each of 3 ranks. In it, $first is set in a rank's first process,
// and `until_there NAME` waits for a file in the job's own folder.
func runReplacing(t *testing.T, script string, env ...string) (p *process, dir string) {
	t.Helper()
	const prelude = `until_there() { until [ -e $1 ]; do sleep 0.02; done; }; first=$(mkdir $MUSTER_RANK 2>/dev/null && echo 1); `
	cmd := exec.Command(program(t, "node"), "run", "-n", "3", "--replace", "--", "sh", "-c", prelude+script)
	cmd.Dir = t.TempDir()
	return start(t, cmd, env...), cmd.Dir
}

func TestRunReplacesOnlyTheRankThatDied(t *testing.T) {
	t.Parallel()
	const script = `echo "up to $MUSTER_MAX_SIZE"; case $MUSTER_RANK,$first in 1,1) kill -s KILL $$;; 1,) echo $$ >&2; touch back;; esac; until_there back`
	for given, want := range map[string]string{"": "up to 3", "8": "up to 8"} {
		p, _ := runReplacing(t, script, "MUSTER_MAX_SIZE="+given)
		hasLines(t, &p.exits(0).stdout, "[0] "+want, "[1] "+want, "[1] "+want, "[2] "+want)
		pid := p.expect(`^\[1\] (\d+)$`)[1]
		hasLines(t, &p.stderr, "[1] "+pid, "muster: rank 1 was ended by a signal: killed; replaced by process "+pid)
	}
}

func TestRunGivesUpOnARankThatKeepsFailing(t *testing.T) {
	t.Parallel()
	p, dir := runReplacing(t, `[ $MUSTER_RANK != 1 ] || exit 7; until_there end; echo survived`)
	p.expect("^muster: rank 1 exited with status 7; not replaced, since it has failed 5 times in a row$")
	must(t, os.WriteFile(filepath.Join(dir, "end"), nil, 0o600))
	hasLines(t, &p.exits(7).stdout, "[0] survived", "[2] survived")

	p, _ = runReplacing(t, `exit 7`)
	p.exits(7).expect("not replaced, since no rank is left")
}

func TestRunReplacesNothingAfterAnInterrupt(t *testing.T) {
	t.Parallel()
	p, _ := runReplacing(t, `trap 'exit 5' INT; `+forever+` & echo ready; wait`)
	p.expect(`(ready\n.*){3}`)
	p.signal(os.Interrupt)
	hasLines(t, &p.exits(5).stdout, "[0] ready", "[1] ready", "[2] ready")
}

// These scenarios never call Next, so a replacement is never let in.
var (
	finishAfterLoss = newScenario("finish-after-loss", func(ctx context.Context, g *muster.Group) error {
		return reportLoss(loseLastRank(ctx, g))
	})
	failAfterLoss = newScenario("fail-after-loss", loseLastRank)
)

func loseLastRank(ctx context.Context, g *muster.Group) error {
	for err := muster.Barrier(ctx, g); ; err = muster.Barrier(ctx, g) {
		if err != nil {
			return err
		}
		if g.Rank() == g.Size()-1 {
			exitOn(syscall.Kill(os.Getpid(), syscall.SIGKILL))
		}
	}
}

func TestRunEndsWhenAReplacementComesTooLate(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	must(t, err)
	// A rank ends with its input, which the launcher gives only to rank 0.
	const script = `mkfifo $$ && exec "$SELF" <>$$`
	finished, _ := runReplacing(t, script, "SELF="+self, scenarioVariable+"="+string(finishAfterLoss))
	failed, _ := runReplacing(t, script, "SELF="+self, scenarioVariable+"="+string(failAfterLoss))
	finished.exits(0).expect("^muster: the group had ended before the new rank 2 could join$")
	failed.exits(128 + 9).expect("^muster: rank 2 was ended by a signal: killed$")
}
