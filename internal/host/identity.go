package host

import (
	"crypto/rand"
	"encoding/binary"
	"hash/fnv"
	"os"
	"runtime"
	"strings"

	"github.com/muster/muster/messages"
)

// process does not come from math/rand, whose seed is the same in forked processes that each load Muster as a library.
var process = func() uint64 {
	var random [8]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return binary.LittleEndian.Uint64(random[:])
}()

func describe(id, address string, o Options) *messages.Member {
	hostname, _ := os.Hostname() // It is only a label.
	m := &messages.Member{
		Id: id, Address: address, Hostname: hostname, Host: Key(), Process: process, Cores: int32(runtime.NumCPU()), Devices: o.Devices,
	}
	if o.Rank != nil {
		m.Rank = new(int32(*o.Rank))
	}
	for _, ip := range o.RailIPs {
		m.RailIps = append(m.RailIps, ip.AsSlice())
	}
	return m
}

// Key tells hosts apart where names do not: containers share names, and kernels.
// Off Linux both files are absent, and the name has to do.
func Key() uint64 {
	hostname, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/net")
	if len(boot) == 0 {
		namespace += hostname
	}
	h := fnv.New64a()
	h.Write(append(boot, namespace...))
	return h.Sum64()
}

// Variable returns one of the MUSTER_* variables, less any white space that a file gave it.
func Variable(name string) string { return strings.TrimSpace(os.Getenv("MUSTER_" + name)) }
