package tests

import (
	"strings"
	"testing"
)

func TestNamespaceSharedMemoryNeedsNoDevShm(t *testing.T) {
	needNamespaces(t)
	t.Parallel()
	for name, script := range map[string]string{
		"absent": "mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3; test ! -e /dev/shm",
		"full":   "mount -t tmpfs -o size=64k none /dev/shm; fallocate -l 64k /dev/shm/filler; ! echo >/dev/shm/more",
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, "host-a")
			m.run("%s", script)
			const seed = "127.0.0.1:7946"
			for _, p := range []*process{m.member(reportRings, seed, "MUSTER_LISTEN="+seed), m.member(reportRings, seed)} {
				p.exits(0).expect("^rings: true$")
			}
		})
	}
}

// Ranks that cannot see each other's processes cannot read each other's memory either.
func TestNamespaceSharedMemoryNeedsNoAccessToPeers(t *testing.T) {
	needNamespaces(t)
	t.Parallel()
	apart := wrapper{"unshare", "--pid", "--ipc", "--mount-proc", "--kill-child"}
	for _, p := range apart.startRanks(t, 2, "shm", reportRings) {
		p.exits(0).expect("^rings: true$")
	}
}

func TestNamespaceSameHostNameFallsBackWithOneLogLine(t *testing.T) {
	needNamespaces(t)
	t.Parallel()
	a, b := twoMachines(t)
	b.run("hostname host-a")
	for rank, p := range spread(a, b, meetAll, seedOnA, "MUSTER_LOG=info") {
		p.exits(0).expect("this host's name but another network namespace; using TCP")
		if lines := strings.Count(p.output(), "shared memory"); lines != 1 {
			t.Errorf("rank %d logged %d lines about shared memory, want 1", rank, lines)
		}
	}
}
