package tests

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/client"
	"github.com/muster/muster/control"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/messages"
)

// again starts a node that has ended with the same flags, at the same address.
func (n runningNode) again(t *testing.T) runningNode {
	args := slices.Concat(n.cmd.Args[1:], []string{"--listen", n.address})
	return runningNode{start(t, exec.Command(n.cmd.Path, args...), nodeSecret), n.address}
}

func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// startSums has each client add a one, and returns what waits for their errors.
func startSums(t *testing.T, clients []*client.Client) func() []error {
	ctx, results := patiently(t), make(chan error, len(clients))
	for _, c := range clients {
		go func() {
			sum, err := c.Call(ctx, sumOfBytes([]byte{1}))
			if err == nil && !slices.Equal(sum.Data, []byte{byte(c.Size())}) {
				err = fmt.Errorf("%d ranks sum to %v", c.Size(), sum.Data)
			}
			results <- err
		}()
	}
	return func() (errs []error) {
		for range clients {
			errs = append(errs, <-results)
		}
		return errs
	}
}

func allSum(t *testing.T, clients []*client.Client) {
	t.Helper()
	must(t, errors.Join(startSums(t, clients)()...))
}

func allAreTold(t *testing.T, errs []error, code messages.CollectiveError_Code, ranks ...int32) {
	t.Helper()
	for _, err := range errs {
		if failure, _ := errors.AsType[*messages.CollectiveError](err); failure.GetCode() != code || !slices.Equal(failure.GetRanks(), ranks) {
			t.Fatalf("got %v with ranks %v (%v), want %v with ranks %v", failure.GetCode(), failure.GetRanks(), err, code, ranks)
		}
	}
}

// allGoOn returns the clients of the next view, in which the members had these ranks before.
func allGoOn(t *testing.T, clients []*client.Client, previousRanks ...int32) (next []*client.Client) {
	t.Helper()
	for _, old := range clients {
		c, err := old.Next(patiently(t))
		must(t, err)
		var got []int32
		for _, m := range c.View().Members {
			got = append(got, m.PreviousRank)
		}
		if !slices.Equal(got, previousRanks) || int(got[c.Rank()]) != old.Rank() {
			t.Fatalf("rank %d went on to %v, want previous ranks %v", old.Rank(), c.View(), previousRanks)
		}
		next = append(next, c)
	}
	return next
}

func dialAll(t *testing.T, nodes []runningNode) (clients []*client.Client) {
	for _, n := range nodes {
		clients = append(clients, n.dial(t))
	}
	return clients
}

func awaitText(t *testing.T, text string, get func() string) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		page := get()
		if strings.Contains(page, text) {
			return
		}
		if time.Since(start) > patience {
			t.Fatalf("%q never came: %s", text, page)
		}
	}
}

func awaitPage(t *testing.T, address, path, text string) {
	t.Helper()
	awaitText(t, text, func() string { return fetch(t, address, path) })
}

func (n runningNode) awaitStatus(t *testing.T, text string) {
	t.Helper()
	c := n.dial(t)
	awaitText(t, text, func() string {
		status, err := c.Status(patiently(t), 1)
		must(t, err)
		return shell.StatusText(status)
	})
}

// Rank 0 holds the store and leads the change, and rank 2 is the only seed.
func TestClientsGoOnWhenANodeDiesInTheirCallAndWhenItReturns(t *testing.T) {
	t.Parallel()
	for victim, previous := range map[int][2][]int32{0: {{1, 2}, {-1, 0, 1}}, 2: {{0, 1}, {0, 1, -1}}} {
		t.Run(fmt.Sprint("rank ", victim), func(t *testing.T) {
			t.Parallel()
			nodes := runNodes(t, 3)
			first := dialAll(t, nodes)
			allSum(t, first)
			first = slices.Delete(first, victim, victim+1)
			wait := startSums(t, first)
			for _, c := range first {
				nodes[c.Rank()].awaitCalls(t, 1, 1)
			}
			nodes[victim].kill()
			allAreTold(t, wait(), messages.CollectiveError_PEER_LOST, int32(victim))

			second := allGoOn(t, first, previous[0]...)
			for _, m := range second[0].View().Members {
				if m.Completed != 1 {
					t.Errorf("a survivor completed call %d, want 1", m.Completed)
				}
			}
			allAreTold(t, startSums(t, first[:1])(), messages.CollectiveError_VIEW_ENDED, int32(victim))
			allSum(t, second)

			returned := nodes[victim].again(t)
			returned.expect(fmt.Sprintf("ready: rank %d of 3", victim))
			third := append(allGoOn(t, second, previous[1]...), returned.dial(t))
			allAreTold(t, startSums(t, second)(), messages.CollectiveError_VIEW_ENDED)
			allAreTold(t, startSums(t, first)(), messages.CollectiveError_VIEW_ENDED, int32(victim))
			allSum(t, third)
		})
	}
}

func TestAScriptGoesOnWhenANodeDiesBetweenCalls(t *testing.T) {
	t.Parallel()
	s := newSite(t).startNodes()
	allPrint(t, s.each("call view"), "1\n")
	allPrint(t, s.each("call sum --view 1 1"), "3\n")
	early := s.run(2, "call sum --view 2 1")
	s.members[0].kill()
	allPrint(t, []*process{s.run(1, "call view --after 1")}, "2\n")
	s.run(1, "call sum --view 1 100").exits(75).expect(`view 1, which has ended; the group has gone on to view 2, without rank 0$`)
	allFailWith(t, []*process{s.run(1, "call sum --view= 100")}, "must be a number from")

	unpinned := s.run(1, "call sum 1").exits(0)
	unpinned.expect(`\A2\nmuster: this was the first call in view 2, as rank 0 of 2;`)
	allPrint(t, []*process{early}, "2\n")
	allPrint(t, []*process{s.run(1, "call sum 2"), s.run(2, "call sum 2")}, "4\n")
	s.run(2, "status").exits(0).expect(`^view 2: 2 members, as rank 1 sees it$`)
	s.run(2, "call view --json").exits(0).expect(`(?s)"rank": 1,.*"previousRank": 2,\s+"completed": "1"`)
}

func TestAnEvictedNodeSaysSoAndWaitsForAPlace(t *testing.T) {
	t.Parallel()
	nodes := runNodes(t, 2)
	spare := runningNode{nodes[0].process, freeAddress(t)}.again(t)
	first := dialAll(t, nodes)
	nodes[0].awaitStatus(t, "the spare at "+spare.address+" waits for a place")
	nodes[1].signal(syscall.SIGSTOP)
	spare.expect("ready: rank 1 of 2")
	second := allGoOn(t, first[:1], 0, -1)
	nodes[1].signal(syscall.SIGCONT)
	nodes[1].awaitStatus(t, "rank 1: was evicted; waiting as a spare, outside view 2 of 2 members")
	nodes[1].awaitStatus(t, ": is in view 2")
	allAreTold(t, startSums(t, first[1:])(), messages.CollectiveError_PEER_LOST, 1)
	allSum(t, append(second, spare.dial(t)))

	spare.signal(syscall.SIGTERM)
	spare.exits(0)
	back, err := first[1].Next(patiently(t))
	must(t, err)
	allSum(t, append(allGoOn(t, second, 0, -1), back))
	allAreTold(t, startSums(t, first[1:])(), messages.CollectiveError_VIEW_ENDED, 1)
}

func TestANodeWaitsForItsMinimumAndCanBeStoppedMeanwhile(t *testing.T) {
	t.Parallel()
	nodes := runNodes(t, 2, "--min-size", "2", "--http", "127.0.0.1:0")
	web := nodes[1].expect(`serving HTTP" address=(\S+)`)[1]
	allSum(t, dialAll(t, nodes))
	nodes[0].kill()
	awaitPage(t, web, "/readyz", "503 waiting for the next view")

	nodes[1].awaitStatus(t, "rank 0: view 2 has 1 of the 2 members that it needs")

	nodes[0] = nodes[0].again(t)
	awaitPage(t, web, "/readyz", "200 ok")
	awaitPage(t, web, "/metrics", `muster_members{rank="1"} 2`)
	c := nodes[1].dial(t)
	awaitPage(t, web, "/metrics", fmt.Sprintf(`muster_view{rank="1"} %d`, c.View().Number))
	allSum(t, []*client.Client{nodes[0].dial(t), c})

	nodes[0].kill()
	awaitPage(t, web, "/readyz", "503 waiting for the next view")
	nodes[1].signal(syscall.SIGTERM)
	for err := error(nil); err == nil; {
		if c, err = c.Next(patiently(t)); err != nil {
			allAreTold(t, []error{err}, messages.CollectiveError_CLOSED)
		}
	}
	nodes[1].exits(0)
}

var barrierWithoutVictim = newScenario("a control barrier that one rank never reaches", func(ctx context.Context, g *muster.Group) error {
	c, err := control.New(g.Store(), g.Rank(), g.Size())
	if err = errors.Join(err, c.Barrier(ctx, "all"), muster.Barrier(ctx, g)); err != nil {
		return err
	}
	victim := parameter("VICTIM")
	if fmt.Println("started"); g.Rank() == victim {
		pause()
	}
	err = c.Barrier(ctx, "some")
	if lost, ok := errors.AsType[*muster.PeerLostError](err); !ok || !slices.Equal(lost.Ranks, []int{victim}) {
		return fmt.Errorf("got %w, want the loss of rank %d", err, victim)
	}
	if g, err = g.Next(ctx); err != nil {
		return err
	}
	c, err = control.New(g.Store(), g.Rank(), g.Size())
	return errors.Join(err, c.Barrier(ctx, "some"))
})

func TestAControlCollectiveNamesADeadRankAndWorksInTheNextView(t *testing.T) {
	t.Parallel()
	for victim := range 2 { // Rank 0 holds the store.
		ranks := startRanks(t, 3, "shm", barrierWithoutVictim, with("VICTIM", victim))
		for _, p := range ranks {
			p.expect("^started$")
		}
		ranks[victim].kill()
		allSucceed(t, without(ranks, victim))
	}
}
