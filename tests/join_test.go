package tests

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/muster/muster"
)

var sumOnce = newScenario("sum-once", func(ctx context.Context, g *muster.Group) error {
	fmt.Printf("rank %d of %d\n", g.Rank(), g.Size())
	return sumPayloads(ctx, g, make([]byte, 64))
})

// startSeeking returns once a member has reached its seed, which only gossip's log shows.
func startSeeking(t *testing.T, env ...string) *process {
	t.Helper()
	p := startRank(t, sumOnce, slices.Concat(env, []string{"MUSTER_LOG=debug"})...)
	p.expect("memberlist: Initiating push/pull")
	return p
}

// awaitKnock stands in for a seed that has not started, until a member has tried it and failed.
func awaitKnock(t *testing.T, seed string) {
	t.Helper()
	forking.Lock() // A child must not inherit the seed's port.
	defer forking.Unlock()
	listener, err := net.Listen("tcp", seed)
	must(t, err)
	defer func() { _ = listener.Close() }()
	must(t, listener.(*net.TCPListener).SetDeadline(time.Now().Add(patience)))
	conn, err := listener.Accept()
	must(t, err)
	must(t, conn.Close())
}

func TestGroupFormsInAnyStartOrder(t *testing.T) {
	t.Parallel()
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		for _, given := range []bool{true, false} {
			t.Run(fmt.Sprintf("order=%d%d%d/ranksGiven=%v", order[0], order[1], order[2], given), func(t *testing.T) {
				overTransports(t, func(t *testing.T, transport string) { formInOrder(t, transport, order, given) })
			})
		}
	}
}

// formInOrder starts 3 members with no secret. Member 0 is the seed.
func formInOrder(t *testing.T, transport string, order []int, ranksGiven bool) {
	seed, home := freeAddress(t), t.TempDir()
	members := make([]*process, 3)
	for _, i := range order {
		env := []string{"MUSTER_SIZE=3", "MUSTER_SEEDS=" + seed, "MUSTER_TRANSPORT=" + transport, "XDG_CONFIG_HOME=" + home, "HOME=" + home}
		if i == 0 {
			env = append(env, "MUSTER_LISTEN="+seed)
		}
		if ranksGiven {
			env = append(env, fmt.Sprint("MUSTER_RANK=", i))
		}
		if i == 0 || members[0] != nil {
			members[i] = startSeeking(t, env...)
		} else {
			members[i] = startRank(t, sumOnce, env...)
			awaitKnock(t, seed)
		}
	}
	var ranks []int
	for _, p := range members {
		rank, err := strconv.Atoi(p.exits(0).expect(`^rank (\d) of 3$`)[1])
		must(t, err)
		ranks = append(ranks, rank)
	}
	if !ranksGiven {
		slices.Sort(ranks)
	}
	if !slices.Equal(ranks, []int{0, 1, 2}) {
		t.Errorf("the members have ranks %v", ranks)
	}
	holdsOnePrivateFile(t, home)
}

func holdsOnePrivateFile(t *testing.T, dir string) {
	t.Helper()
	var modes []fs.FileMode
	must(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			modes = append(modes, info.Mode())
		}
		return err
	}))
	if !slices.Equal(modes, []fs.FileMode{0o600}) {
		t.Errorf("the members left files with modes %v, want only a private secret", modes)
	}
}

// settings are those of a member that is set up rightly. A later variable replaces an earlier one.
func settings(seed string, changes ...string) []string {
	return append([]string{"MUSTER_SIZE=2", "MUSTER_SEEDS=" + seed, "MUSTER_JOB=ours", "MUSTER_SECRET=the-secret-of-our-job"}, changes...)
}

func cannotJoin(p *process, why string) {
	p.t.Helper()
	p.exits(1).expect("^muster: cannot join: " + why)
}

func TestWrongMemberIsRefusedAndTheGroupStillForms(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ change, why string }{
		"size":   {"MUSTER_SIZE=3", "its group has size 2, and this member was given size 3"},
		"secret": {"MUSTER_SECRET=the-secret-of-another", "it has another secret"},
		"job":    {"MUSTER_JOB=theirs", `it belongs to job "ours", and this member to "theirs"`},
	} {
		t.Run(name, func(t *testing.T) {
			seed := freeAddress(t)
			first := startSeeking(t, settings(seed, "MUSTER_LISTEN="+seed)...)
			cannotJoin(startRank(t, sumOnce, settings(seed, c.change)...), regexp.QuoteMeta("seed "+seed+": "+c.why))
			allSucceed(t, []*process{first, startRank(t, sumOnce, settings(seed)...)})
		})
	}
}

func TestDuplicateRankFailsBothMembers(t *testing.T) {
	t.Parallel()
	seed, other := freeAddress(t), freeAddress(t)
	first := startSeeking(t, settings(seed, "MUSTER_RANK=1", "MUSTER_LISTEN="+seed)...)
	second := startRank(t, sumOnce, settings(seed, "MUSTER_RANK=1", "MUSTER_LISTEN="+other)...)
	why := regexp.QuoteMeta("two members were given rank 1: at " + min(seed, other) + " and " + max(seed, other))
	cannotJoin(first, why)
	cannotJoin(second, why)
}

func TestTakenPortIsNamed(t *testing.T) {
	t.Parallel()
	tcpAddress, udpAddress := freeAddress(t), freeAddress(t)
	streams, err := net.Listen("tcp", tcpAddress)
	must(t, err)
	defer func() { _ = streams.Close() }()
	packets, err := net.ListenPacket("udp", udpAddress)
	must(t, err)
	defer func() { _ = packets.Close() }()
	for _, taken := range []string{tcpAddress, udpAddress} {
		p := startRank(t, sumOnce, settings(taken, "MUSTER_LISTEN="+taken)...)
		cannotJoin(p, regexp.QuoteMeta("cannot listen on "+taken)+": address already in use; .*MUSTER_LISTEN")
	}
}

func TestUnreachableSeedIsNamed(t *testing.T) {
	t.Parallel()
	seed := freeAddress(t)
	p := startRank(t, sumOnce, settings(seed, "MUSTER_RANK=1", "MUSTER_JOIN_TIMEOUT=1s")...)
	cannotJoin(p, ".* after 1s: found 1 of 2 members; missing rank 0; cannot reach seed "+regexp.QuoteMeta(seed)+": .*connection refused")
}
