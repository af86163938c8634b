package tests

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// forever is a shell command that outlasts the tests' patience.
const forever = "sleep 100"

// runScript runs a shell script as each of 3 ranks.
func runScript(t *testing.T, script string, flags ...string) *process {
	t.Helper()
	return startMuster(t, slices.Concat([]string{"run", "-n", "3"}, flags, []string{"--", "sh", "-c", script})...)
}

// hasLines checks the whole of a stream, in any order.
func hasLines(t *testing.T, stream *transcript, want ...string) {
	t.Helper()
	got := strings.Split(strings.TrimSuffix(stream.String(), "\n"), "\n")
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("got lines %q, want %q", got, want)
	}
}

func TestRunLabelsEachRanksOutput(t *testing.T) {
	t.Parallel()
	p := runScript(t, `printf "$MUSTER_RANK of "; echo $MUSTER_SIZE; printf unfinished >&2`).exits(0)
	hasLines(t, &p.stdout, "[0] 0 of 3", "[1] 1 of 3", "[2] 2 of 3")
	hasLines(t, &p.stderr, "[0] unfinished", "[1] unfinished", "[2] unfinished")
}

func TestRunFailsIfAnyRankDoes(t *testing.T) {
	t.Parallel()
	for rank := range 3 {
		p := runScript(t, fmt.Sprintf(`[ $MUSTER_RANK != %d ] || exit 7`, rank))
		p.exits(7).expect(fmt.Sprintf("^muster: rank %d exited with status 7$", rank))
	}
	runScript(t, `[ $MUSTER_RANK != 1 ] || kill -s KILL $$`).exits(128 + 9).expect("^muster: rank 1 was ended by a signal: killed$")
}

func TestRunStopsTheSurvivors(t *testing.T) {
	t.Parallel()
	runScript(t, `[ $MUSTER_RANK != 1 ] || exit 7; `+forever).exits(7)
}

func TestRunKeepsGoingIfAsked(t *testing.T) {
	t.Parallel()
	// The survivors are late on purpose: without the flag they would have one second.
	p := runScript(t, `[ $MUSTER_RANK != 1 ] || exit 7; sleep 2; echo survived`, "--keep-going").exits(7)
	hasLines(t, &p.stdout, "[0] survived", "[2] survived")
}

func TestRunPassesAnInterruptOn(t *testing.T) {
	t.Parallel()
	p := runScript(t, `trap 'echo interrupted; exit 5' INT; `+forever+` & echo ready; wait`)
	p.expect(`(ready\n.*){3}`)
	p.signal(os.Interrupt)
	hasLines(t, &p.exits(5).stdout, "[0] ready", "[1] ready", "[2] ready", "[0] interrupted", "[1] interrupted", "[2] interrupted")
}

func TestRunLeavesNoProcessBehind(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end    func(*process)
		status int
	}{
		"rank exits":          {(*process).resume, 0},
		"launcher terminated": {func(p *process) { p.signal(syscall.SIGTERM) }, 128 + 15},
		"launcher killed":     {func(p *process) { p.signal(syscall.SIGKILL) }, signalled},
	} {
		t.Run(name, func(t *testing.T) {
			p, witness := startWithGrandchildren(t)
			c.end(p)
			p.exits(c.status)
			if _, err := io.ReadAll(witness); err != nil {
				t.Errorf("a process of the job is still alive: %v", err)
			}
		})
	}
}

// startWithGrandchildren starts 2 ranks, each with a child that only SIGKILL ends. Rank 0 waits
// for a line of input. Every process inherits a pipe, so witness ends when the last is gone.
func startWithGrandchildren(t *testing.T) (p *process, witness io.Reader) {
	t.Helper()
	const script = `(trap '' HUP INT TERM; echo >&3; exec ` + forever + `) & read line; true`
	cmd := exec.Command(program(t, "node"), "run", "-n", "2", "--", "sh", "-c", script)
	r, w, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { _ = r.Close() })
	cmd.ExtraFiles = []*os.File{w}
	p = start(t, cmd)
	must(t, w.Close())
	must(t, r.SetReadDeadline(time.Now().Add(patience)))
	_, err = io.ReadFull(r, make([]byte, 2)) // A byte from each grandchild.
	must(t, err)
	return p, r
}

func TestRunRefusesBadArguments(t *testing.T) {
	t.Parallel()
	refuses(t, map[string]string{
		"run -n 2":                  "run needs a program",
		"run -n 0 -- true":          "cannot run 0 ranks",
		"run -n many -- true":       `"many"`,
		"run -n 2 -- ./no-such-one": "cannot start rank 0: .*no-such-one",
	})
}

// refuses checks that each command line fails with one line that matches its pattern.
func refuses(t *testing.T, patterns map[string]string) {
	for line, pattern := range patterns {
		t.Run(line, func(t *testing.T) {
			startMuster(t, strings.Fields(line)...).exits(1).expect(`\Amuster: .*` + pattern + `.*\n\z`)
		})
	}
}

func TestHelloSumsEveryRank(t *testing.T) {
	t.Parallel()
	p := startMuster(t, "run", "-n", "3", "--", program(t, "hello")).exits(0)
	hasLines(t, &p.stdout, "[0] rank 0 of 3: the sum is 6", "[1] rank 1 of 3: the sum is 6", "[2] rank 2 of 3: the sum is 6")
}
