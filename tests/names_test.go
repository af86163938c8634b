package tests

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
)

// meetAll needs a link between every two ranks, so every advertised address is tried.
var meetAll = newScenario("meet-all", func(ctx context.Context, g *muster.Group) error {
	fmt.Println("advertised", g.Address())
	return sumOverEveryLink(ctx, g)
})

func sumOverEveryLink(ctx context.Context, g *muster.Group) error {
	buf := payload(g.Rank(), 64)
	if err := muster.AllReduce(ctx, g, buf, buf, muster.Sum, muster.Algorithm("exchange")); err != nil {
		return err
	}
	return checkSum(buf, g.Size())
}

func TestNamespaceSeedHostMisreadsItsOwnName(t *testing.T) {
	needNamespaces(t)
	t.Parallel()
	for name, line := range map[string]string{"loopback": "127.0.1.1 host-a", "nothing": ""} {
		t.Run(name, func(t *testing.T) {
			overTransports(t, func(t *testing.T, transport string) {
				a, b := twoMachines(t)
				a.resolves(line)
				b.resolves(ipA+" host-a", "127.0.1.1 host-b")
				ranks := spread(a, b, meetAll, "host-a:7946", "MUSTER_TRANSPORT="+transport)
				allSucceed(t, ranks)
				ranks[2].expect("^advertised " + ipB + ":")
			})
		})
	}
}

func TestNamespaceSharedBridgeAddressIsNotAdvertised(t *testing.T) {
	needNamespaces(t)
	t.Parallel()
	a, b := newMachine(t, "host-a"), newMachine(t, "host-b")
	// The bridge is each machine's first interface, and what its name resolves to.
	a.addContainerBridge()
	b.addContainerBridge()
	a.resolves("172.17.0.1 host-a")
	b.resolves("172.17.0.1 host-b")
	connect(a, b, "eth0", ipA+"/24", ipB+"/24")
	for rank, p := range spread(a, b, meetAll, seedOnA) {
		p.exits(0).expect("^advertised " + []string{ipA, ipB}[rank/2] + ":")
	}
}

var sendToLast = newScenario("send-to-last", func(ctx context.Context, g *muster.Group) error {
	pause()
	return reportLoss(muster.Send(ctx, g, make([]byte, 1<<20), g.Size()-1, 0))
})

func TestNamespaceAnotherProcessAtAMembersAddressIsNoticed(t *testing.T) {
	needNamespaces(t, "nft")
	t.Parallel()
	a, b := twoMachines(t)
	ranks := spread(a, b, sendToLast, seedOnA)
	for _, p := range ranks {
		p.expect("^paused$")
	}
	// It differs from rank 3 only in its id. Rank 0 has no link to rank 3 yet.
	const other = ipB + ":7000"
	b.member(sumOnce, other, "MUSTER_SIZE=4", withRank(3), "MUSTER_LISTEN="+other, "MUSTER_LOG=debug").expect("Initiating push/pull")
	b.filter("nat hook prerouting priority 0", "tcp flags syn dnat to "+other)
	ranks[0].resume()
	ranks[0].expect(`^lost \[3\]: .*another process has that address now`)
}

func TestNamespaceSeedsNameResolvesLater(t *testing.T) {
	needNamespaces(t)
	t.Parallel()
	resolveSeedAfter(t, 0)
}

func TestHugeWaitForASeedsName(t *testing.T) {
	needMinutes(t)
	canMakeMachines(t)
	t.Parallel()
	resolveSeedAfter(t, 30*time.Second)
}

func needMinutes(t *testing.T) {
	t.Helper()
	if os.Getenv("MUSTER_TEST_HUGE") != "1" {
		t.Skip("takes up to a minute; set MUSTER_TEST_HUGE=1 to run it")
	}
}

// resolveSeedAfter has one member that needs the name to choose its own address, and one that does not.
func resolveSeedAfter(t *testing.T, delay time.Duration) {
	a, b := twoMachines(t)
	const seed, size = "host-a:7946", "MUSTER_SIZE=3"
	first := a.member(meetAll, seedOnA, size, "MUSTER_LISTEN="+seedOnA)
	unbound := b.member(meetAll, seed, size, "MUSTER_LOG=info")
	bound := b.member(meetAll, seed, size, "MUSTER_LOG=info", "MUSTER_LISTEN="+ipB+":7946")
	unbound.expect("waiting for a route to a seed.*lookup host-a")
	bound.expect("waiting for the group.*lookup host-a")
	time.Sleep(delay)
	b.resolves(ipA + " host-a")
	allSucceed(t, []*process{first, unbound, bound})
	if reports := strings.Count(unbound.output(), "waiting for"); delay > 0 && reports < 2 {
		t.Errorf("in %v the member said only once what it waits for", delay)
	}
}
