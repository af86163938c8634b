package tests

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

const waitsForRank2 = `^all-reduce #2: ranks 0-1 wait for rank 2 \(on \S+; last finished all-reduce #1\)$`

func TestStatusNamesAStragglingNode(t *testing.T) {
	t.Parallel()
	s := newSite(t).startNodes()
	allSucceed(t, s.each("call sum 1"))
	waiting := []*process{s.run(0, "call sum 1"), s.run(1, "call sum 1")}
	s.awaitRunning(0, "#2")
	s.awaitRunning(1, "#2")
	table := s.run(2, "status").exits(0)
	table.expect(waitsForRank2)
	table.expect(`^2 +\S+ +` + s.addresses[2] + ` +1 +all-reduce #1 +-$`)
	table.expect(`^0 .* 2 +all-reduce #1 +all-reduce #2, waiting on rank`)

	var status messages.Status
	must(t, protojson.Unmarshal([]byte(s.run(0, "status --json").exits(0).output()), &status))
	if len(status.Stalls) != 1 || len(status.Stalls[0].Missing) != 1 || status.Stalls[0].Missing[0] != 2 {
		t.Errorf("the stalls are %v", status.Stalls)
	}

	allSucceed(t, append(waiting, s.run(2, "call sum 1")))
	s.run(0, "status --calls 2").exits(0).expect(`all-reduce #2 +-\n +all-reduce #1 *\n\nno call waits`)

	s.members[1].signal(syscall.SIGSTOP)
	s.members[2].signal(syscall.SIGTERM)
	s.run(0, "status").exits(0).expect(`^rank 1 on \S+: does not answer$`)

	must(t, os.WriteFile(s.secretFile, []byte("not the group's secret"), 0o600))
	allFailWith(t, []*process{s.run(0, "status")}, "secret")
}

var lastRankStraggles = newScenario("last-rank-straggles", func(ctx context.Context, g *muster.Group) error {
	if err := sumPayloads(ctx, g, make([]byte, 64)); err != nil {
		return err
	}
	if g.Rank() == 2 {
		pause()
	}
	return sumPayloads(ctx, g, make([]byte, 64))
})

func TestStatusNamesAStragglingProgram(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for rank := range s.addresses {
		s.members = append(s.members, startRank(t, lastRankStraggles, s.variables(rank)...))
	}
	s.members[2].expect("^paused$")
	s.awaitRunning(0, "#2")
	s.awaitRunning(1, "#2")
	s.run(1, "status").exits(0).expect(waitsForRank2)
	allFailWith(t, []*process{s.run(2, "call barrier")}, "only its status")
	s.members[2].resume()
	allSucceed(t, s.members)
}

// In namespaces of its own the search meets no other members, and no process outlives the script.
func TestStatusFindsTheGroupsOnThisHost(t *testing.T) {
	t.Parallel()
	isolated := func(script string, args ...string) *exec.Cmd {
		return exec.Command("unshare", append([]string{"-rnp", "--kill-child", "sh", "-ec", "ip link set lo up\n" + script}, args...)...)
	}
	forking.Lock()
	output, err := isolated("").CombinedOutput()
	forking.Unlock()
	if err != nil {
		t.Skipf("cannot make a network namespace: %v: %s", err, output)
	}
	p := start(t, isolated(`
		MUSTER_JOB=first "$0" run -n 3 -- "$0" &
		MUSTER_JOB=second "$0" run -n 2 -- "$0" &
		MUSTER_JOB=foreign MUSTER_SECRET=the-secret-of-another "$0" run -n 1 -- "$0" &
		read line
		"$0" status`, program(t, "node")), "MUSTER_SECRET=the-secret-of-this-user")
	p.expect(`(?s)(muster: ready.*){6}`)
	p.resume()
	p.exits(0).expect(`(?s)^job "first", view \d+: 3 members.*^job "second", view \d+: 2 members`)
	if tables := strings.Count(p.stdout.String(), "LAST FINISHED"); tables != 2 {
		t.Errorf("got %d tables, want 2", tables)
	}
}
