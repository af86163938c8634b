package sim

import "time"

// Network describes the links between hosts, so that virtual time predicts real time.
// Reductions take no time, and cores are never short.
type Network struct {
	// Latency is one way.
	Latency time.Duration
	// BitsPerSecond is the raw rate of a host's link, in each direction. Its ranks
	// share that, and each rail has a link of its own.
	BitsPerSecond float64
}

const (
	hostDelay, wireDelay = time.Microsecond, 20 * time.Microsecond
	// An Ethernet frame of 1,514 bytes carries 1,448 of a TCP stream.
	wireBitsPerByte = 8 * 1514.0 / 1448
	// hostBytesPerSecond is the pace of one core that copies into shared memory, and another out.
	hostBytesPerSecond = 10e9
)

// port is one direction of a host's link, or a core's share of memory. It carries one frame at a time.
type port struct{ busyUntil time.Duration }

type portKey struct {
	owner     uint64 // a host, or with no rail a process
	rail      int
	receiving bool
}

const noRail = -1

// take holds a port for a while, as soon after a time as it is free, and returns the start.
func (s *simulation) take(key portKey, from, hold time.Duration) time.Duration {
	if s.ports == nil {
		s.ports = make(map[portKey]*port)
	}
	if s.ports[key] == nil {
		s.ports[key] = new(port)
	}
	start := max(from, s.ports[key].busyUntil)
	s.ports[key].busyUntil = start + hold
	return start
}

// carry returns when so many bytes, written now, reach the far end.
func (e *end) carry(size int) time.Duration {
	s, from, to := e.process.simulation, e.process.member, e.peer.member
	described := s.config.Network
	switch local := from.Host == to.Host; {
	case described == nil && local:
		return s.now + s.delay(hostDelay)
	case described == nil:
		return s.now + s.delay(wireDelay)
	case local:
		return e.cross(from.Process, to.Process, noRail, float64(size)/hostBytesPerSecond) + hostDelay
	}
	return e.cross(from.Host, to.Host, e.rail, float64(size)*wireBitsPerByte/described.BitsPerSecond) + described.Latency
}

func (e *end) cross(from, to uint64, rail int, seconds float64) time.Duration {
	s, hold := e.process.simulation, time.Duration(seconds*float64(time.Second))
	leaves := s.take(portKey{from, rail, false}, s.now, hold)
	e.busyUntil = s.take(portKey{to, rail, true}, leaves, hold) + hold
	return e.busyUntil
}
