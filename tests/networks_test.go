package tests

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster"
)

func TestTwentyJobsStartAtOnce(t *testing.T) {
	t.Parallel()
	jobs := make([]*process, 20)
	for i := range jobs {
		jobs[i] = startMuster(t, "run", "-n", "3", "--", program(t, "hello"))
	}
	for _, p := range jobs {
		hasLines(t, &p.exits(0).stdout, "[0] rank 0 of 3: the sum is 6", "[1] rank 1 of 3: the sum is 6", "[2] rank 2 of 3: the sum is 6")
	}
}

func TestNamespaceNobodyIsEvictedWhenUDPIsDropped(t *testing.T) {
	needNamespaces(t, "nft")
	t.Parallel()
	for name, rule := range map[string]string{"everywhere": "meta l4proto udp drop", "between hosts": "iifname eth0 meta l4proto udp drop"} {
		t.Run(name, func(t *testing.T) { workWithoutUDP(t, rule) })
	}
}

func workWithoutUDP(t *testing.T, rule string) {
	t.Parallel()
	a, b := twoMachines(t)
	for _, m := range []*machine{a, b} {
		m.filter("filter hook input priority 0", rule)
	}
	ranks := spread(a, b, sumSteadily, seedOnA)
	awaitWork(ranks)
	// A rank that misses a probe is suspected, and must be able to clear itself without UDP.
	ranks[3].signal(syscall.SIGSTOP)
	time.Sleep(1500 * time.Millisecond)
	ranks[3].signal(syscall.SIGCONT)
	time.Sleep(evictionTime)
	finishWork(t, ranks)
}

func TestNamespaceOneForwardedTCPPortIsEnough(t *testing.T) {
	needNamespaces(t, "nft")
	t.Parallel()
	a, b := twoMachines(t)
	const inside, port = "172.17.0.1:7946", "8000"
	var ranks []*process
	for rank, m := range []*machine{a, b} {
		m.addContainerBridge()
		m.filter("nat hook prerouting priority 0", "tcp dport "+port+" dnat to "+inside)
		m.filter("filter hook input priority 0", "ct state established accept", "ct status dnat accept", "iifname eth0 drop")
		outside := []string{ipA, ipB}[rank] + ":" + port
		ranks = append(ranks, m.member(sumSteadily, ipA+":"+port, withRank(rank), "MUSTER_LISTEN="+inside, "MUSTER_ADVERTISE="+outside))
	}
	awaitWork(ranks)
	time.Sleep(evictionTime)
	finishWork(t, ranks)
}

func TestNamespaceWithOnlyIPv6(t *testing.T) {
	needNamespaces(t)
	t.Parallel()
	for name, c := range map[string]struct{ seed, entryOnA string }{
		"address":       {"[fd77::1]:7946", ""},
		"name":          {"host-a:7946", "fd77::1 host-a"},
		"loopback name": {"host-a:7946", "::1 host-a"},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := withoutIPv4(t, "host-a"), withoutIPv4(t, "host-b")
			connect(a, b, "eth0", "fd77::1/64", "fd77::2/64")
			a.resolves(c.entryOnA)
			b.resolves("fd77::1 host-a")
			ranks := spread(a, b, meetAll, c.seed, "MUSTER_TRANSPORT=tcp")
			allSucceed(t, ranks)
			ranks[2].expect(`^advertised \[fd77::2\]:`)
		})
	}
	t.Run("launcher", func(t *testing.T) {
		launch := withoutIPv4(t, "host-a").enter.command(program(t, "node"), "run", "-n", "2", "--", program(t, "hello"))
		start(t, launch).exits(0).expect("rank 1 of 2: the sum is 3$")
	})
}

func withoutIPv4(t *testing.T, name string) *machine {
	t.Helper()
	if _, err := os.Stat("/proc/net/if_inet6"); err != nil {
		t.Skip("the kernel has no IPv6: ", err)
	}
	m := newMachine(t, name)
	m.run("ip -4 address flush dev lo")
	return m
}

const railPayload = 8 << 20

var sumOverRails = newScenario("sum-over-rails", func(ctx context.Context, g *muster.Group) error {
	return sumPayloads(ctx, g, make([]byte, railPayload))
})

func TestNamespaceRailsUseBothAddresses(t *testing.T) {
	needNamespaces(t)
	t.Parallel()
	a, b := twoMachines(t)
	connect(a, b, "eth1", "10.77.1.1/24", "10.77.1.2/24")
	allSucceed(t, []*process{
		a.member(sumOverRails, seedOnA, "MUSTER_RAIL_ADDRESSES="+ipA+",10.77.1.1", "MUSTER_LISTEN="+seedOnA),
		b.member(sumOverRails, seedOnA, "MUSTER_RAIL_ADDRESSES="+ipB+",10.77.1.2"),
	})
	for _, m := range []*machine{a, b} {
		for _, device := range []string{"eth0", "eth1"} {
			if got := m.bytesReceived(device); got < railPayload/3 {
				t.Errorf("%s carried %d bytes, want about half of %d", device, got, railPayload)
			}
		}
	}
}

func (m *machine) bytesReceived(device string) int {
	m.t.Helper()
	table, err := os.ReadFile(fmt.Sprintf("/proc/%s/net/dev", m.pid))
	must(m.t, err)
	_, counters, _ := strings.Cut(string(table), device+":")
	count, err := strconv.Atoi(strings.Fields(counters)[0])
	must(m.t, err)
	return count
}
