package tests

import (
	"fmt"
	"io"
	"net"
	"regexp"
	"testing"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/muster/muster/internal/transport"
	"github.com/muster/muster/messages"
)

// fakeSeed greets each connection in its own way, and holds it until the member hangs up.
func fakeSeed(t *testing.T, greet func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			greet(conn)
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestSeedWithAnotherWireVersionIsNamed(t *testing.T) {
	t.Parallel()
	const next = transport.WireVersion + 1
	seed := fakeSeed(t, func(conn net.Conn) { _, _ = protodelim.MarshalTo(conn, &messages.Hello{WireVersion: next}) })
	why := fmt.Sprintf("seed %s: it speaks wire version %d, and this member speaks %d", seed, next, transport.WireVersion)
	cannotJoin(startRank(t, sumOnce, settings(seed)...), regexp.QuoteMeta(why))
}

func TestSilentSeedIsNamed(t *testing.T) {
	t.Parallel()
	seed := fakeSeed(t, func(net.Conn) {})
	cannotJoin(startRank(t, sumOnce, settings(seed)...), regexp.QuoteMeta("seed "+seed+": it took the connection, and then said nothing"))
}
