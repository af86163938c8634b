package tests

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"testing"
	"time"
)

// sendStray connects to one of the test's own ranks, and writes to it.
func sendStray(t *testing.T, network, address string, data []byte) net.Conn {
	t.Helper()
	conn, err := net.Dial(network, address)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = conn.Write(data)
	must(t, err)
	return conn
}

func TestJobDoesNotNoticeStrayTraffic(t *testing.T) {
	t.Parallel()
	overTransports(t, func(t *testing.T, transport string) {
		ranks := startRanks(t, 3, transport, sumSteadily, "MUSTER_LOG=warn")
		strays := make(map[net.Conn]string)
		for _, address := range awaitWork(ranks) {
			must(t, sendStray(t, "tcp", address, nil).Close())
			for kind, data := range map[string][]byte{
				"is silent":                  nil,
				"speaks HTTP":                []byte("GET / HTTP/1.1\r\nHost: " + address + "\r\nUser-Agent: a-health-check\r\nAccept: */*\r\n\r\n"),
				"announces a gigabyte":       binary.AppendUvarint(nil, 1<<30),
				"announces an absurd length": binary.AppendUvarint(nil, math.MaxUint64),
			} {
				strays[sendStray(t, "tcp", address, data)] = kind
			}
			sendJunkPackets(t, address)
		}
		for conn, kind := range strays {
			if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("a rank keeps a connection that %s", kind)
			}
		}
		finishWork(t, ranks)
		for _, p := range ranks {
			hasLines(t, &p.stderr, "")
		}
	})
}

// openStamp starts the packets of a member with no view, and takes a packet as far as decryption.
var openStamp = make([]byte, 8)

func sendJunkPackets(t *testing.T, address string) {
	t.Helper()
	for _, size := range []int{0, 1, 8, 9, 64, 1400, 8000} {
		junk := make([]byte, size)
		_, _ = rand.Read(junk) // It never fails.
		sendStray(t, "udp", address, junk)
		copy(junk, openStamp)
		sendStray(t, "udp", address, junk)
	}
}
