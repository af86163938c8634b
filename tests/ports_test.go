package tests

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// These ports lie below those that the kernel hands out, so no rank takes one by chance.
const firstPort, portCount = 20000, 12000

// portCursor starts at random, to keep apart from another run of these tests.
var portCursor = rand.N(portCount)

// freeAddress returns a loopback address that is free for TCP and UDP, and that no other test gets.
func freeAddress(t *testing.T) string {
	t.Helper()
	forking.Lock() // A child must not inherit the probes.
	defer forking.Unlock()
	for range portCount {
		portCursor++
		if address := fmt.Sprint("127.0.0.1:", firstPort+portCursor%portCount); isFree(address) {
			return address
		}
	}
	t.Fatal("no loopback port is free")
	return ""
}

func isFree(address string) bool {
	streams, err := net.Listen("tcp", address)
	if err != nil {
		return false
	}
	packets, err := net.ListenPacket("udp", address)
	if err == nil {
		err = packets.Close()
	}
	return errors.Join(err, streams.Close()) == nil
}
