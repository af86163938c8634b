package tests

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster"
)

const wireMarker = "a-marker-in-the-payload"

var broadcastMarker = newScenario("broadcast-marker", func(ctx context.Context, g *muster.Group) error {
	want := bytes.Repeat([]byte(wireMarker), 100)
	buf := make([]byte, len(want))
	if g.Rank() == 0 {
		copy(buf, want)
	}
	if err := muster.Broadcast(ctx, g, buf, 0); err != nil || bytes.Equal(buf, want) {
		return err
	}
	return errors.New("the marker did not arrive")
})

func TestNamespaceTrafficBetweenHostsIsEncryptedByDefault(t *testing.T) {
	needNamespaces(t, "tcpdump")
	t.Parallel()
	for setting, readable := range map[string]bool{"": false, "never": true} {
		t.Run("TLS="+setting, func(t *testing.T) {
			a, b := twoMachines(t)
			tap := start(t, a.enter.command("tcpdump", "-i", "eth0", "-nlA", "--immediate-mode", "-s", "2048", "-B", "16384", "-Z", "root"))
			tap.expect("listening on eth0")
			allSucceed(t, spread(a, b, broadcastMarker, seedOnA, "MUSTER_TLS="+setting))
			// Once this shows, so has everything before it.
			a.run("echo end-of-the-job >/dev/udp/%s/9", ipB)
			tap.expect("end-of-the-job")
			tap.signal(os.Interrupt)
			tap.exits(0).expect("^0 packets dropped by kernel")
			if seen := strings.Contains(tap.output(), wireMarker); seen != readable {
				t.Errorf("the payload is readable on the wire: %v, want %v", seen, readable)
			}
		})
	}
}

func TestNamespaceSecretIsRequiredBeyondLoopback(t *testing.T) {
	needNamespaces(t)
	t.Parallel()
	a, _ := twoMachines(t)
	const local = "127.0.0.1:7946"
	for _, change := range []string{
		"MUSTER_LISTEN=" + seedOnA, "MUSTER_LISTEN=0.0.0.0:7946", "MUSTER_ADVERTISE=" + seedOnA,
		"MUSTER_SEEDS=" + ipB + ":7946", "MUSTER_RAIL_ADDRESSES=" + ipA,
	} {
		p := a.member(sumOnce, local, "MUSTER_SECRET=", "XDG_CONFIG_HOME="+t.TempDir(), change)
		cannotJoin(p, "a group that reaches beyond this host needs a secret; .*MUSTER_SECRET")
	}
}
