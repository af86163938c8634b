package tests

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// machine stands for a host: network, mount and host-name namespaces with no way out.
// They have no names, and so go with their last process even if the test is killed.
type machine struct {
	t     *testing.T
	pid   string
	enter wrapper
	// hosts is the file that the machine sees as /etc/hosts.
	hosts string
}

func needNamespaces(t *testing.T, tools ...string) {
	t.Helper()
	if os.Getenv("MUSTER_TEST_NAMESPACES") != "1" {
		t.Skip("makes namespaces, which takes root; set MUSTER_TEST_NAMESPACES=1 to run it")
	}
	canMakeMachines(t, tools...)
}

func canMakeMachines(t *testing.T, tools ...string) {
	t.Helper()
	for _, tool := range append(tools, "unshare", "nsenter", "ip") {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skip(err)
		}
	}
	const probe = "mount -t tmpfs none /etc && ip link add type veth"
	if output, err := unshared.command("sh", "-c", probe).CombinedOutput(); err != nil {
		t.Skipf("cannot make namespaces: %v: %s", err, output)
	}
}

var unshared = wrapper{"unshare", "--net", "--uts", "--mount", "--propagation=private"}

func newMachine(t *testing.T, name string) *machine {
	t.Helper()
	keeper := start(t, unshared.command("sh", "-c", "echo ready; exec cat"))
	keeper.expect("^ready$")
	dir, pid := t.TempDir(), strconv.Itoa(keeper.cmd.Process.Pid)
	m := &machine{t: t, pid: pid, enter: wrapper{"nsenter", "--net", "--uts", "--mount", "--target", pid}, hosts: filepath.Join(dir, "hosts")}
	m.resolves()
	// Nothing serves names on the machine's loopback, so any other name fails at once.
	resolver := filepath.Join(dir, "resolv.conf")
	must(t, os.WriteFile(resolver, []byte("nameserver 127.0.0.1\n"), 0o600))
	m.run("mount --bind %q /etc/hosts; mount --bind %q /etc/resolv.conf; hostname %s; ip link set lo up", m.hosts, resolver, name)
	return m
}

// run runs a shell script on the machine.
func (m *machine) run(format string, args ...any) {
	m.t.Helper()
	start(m.t, m.enter.command("bash", "-ec", fmt.Sprintf(format, args...))).exits(0)
}

// resolves rewrites the machine's hosts file in place, as a bind mount needs.
func (m *machine) resolves(lines ...string) {
	m.t.Helper()
	must(m.t, os.WriteFile(m.hosts, []byte(strings.Join(append(lines, "127.0.0.1 localhost\n"), "\n")), 0o600))
}

// filter adds a chain of nftables rules, as in "filter hook input priority 0".
func (m *machine) filter(kind string, rules ...string) {
	m.t.Helper()
	chain := strings.ReplaceAll(kind, " ", "_")
	m.run("nft 'add table ip test; add chain ip test %s { type %s; %s; }'", chain, kind, strings.Join(rules, "; "))
}

func (m *machine) stopFiltering() {
	m.t.Helper()
	m.run("nft delete table ip test")
}

// member starts a process with the settings of a group whose seed is given.
func (m *machine) member(s scenario, seed string, changes ...string) *process {
	m.t.Helper()
	return m.enter.startRank(m.t, s, settings(seed, changes...)...)
}

// connect joins two machines by a cable, whose ends have one name and the given addresses.
func connect(a, b *machine, device, addressA, addressB string) {
	a.t.Helper()
	a.run("ip link add name %s type veth peer name %[1]s netns %s", device, b.pid)
	for m, address := range map[*machine]string{a: addressA, b: addressB} {
		m.run("ip address add %s dev %s nodad; ip link set %[2]s up", address, device)
	}
}

// The addresses of twoMachines, and of a seed on the first.
const ipA, ipB, seedOnA = "10.77.0.1", "10.77.0.2", ipA + ":7946"

func twoMachines(t *testing.T) (a, b *machine) {
	t.Helper()
	a, b = newMachine(t, "host-a"), newMachine(t, "host-b")
	connect(a, b, "eth0", ipA+"/24", ipB+"/24")
	return a, b
}

// addContainerBridge gives a machine the address that Docker gives every host.
func (m *machine) addContainerBridge() {
	m.t.Helper()
	m.run("ip link add docker0 type bridge; ip address add 172.17.0.1/16 dev docker0; ip link set docker0 up")
}

// spread starts ranks 0 and 1 on a, and 2 and 3 on b. Rank 0 is the seed.
func spread(a, b *machine, s scenario, seed string, changes ...string) (ranks []*process) {
	a.t.Helper()
	for rank, m := range []*machine{a, a, b, b} {
		env := append([]string{"MUSTER_SIZE=4", withRank(rank)}, changes...)
		if rank == 0 {
			env = append(env, "MUSTER_LISTEN="+seed)
		}
		ranks = append(ranks, m.member(s, seed, env...))
	}
	return ranks
}
