package device

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// HostKind is the Kind of a [Host].
const HostKind = "host"

// HostConfig describes a [Host]. The zero value is usable.
type HostConfig struct {
	// Name is also the ID, so devices that meet need different ones. The default is unique in the process.
	Name string
	// Memory bounds what Alloc gives out, in bytes. The default is 8 GiB.
	Memory int
	Island string
	// NoSharing leaves the Domain empty, and has Share and Open refuse.
	NoSharing bool
	// Lag is how long queued work is put off while nobody waits for it. The default is 2 ms.
	Lag time.Duration
	// Seed does away with goroutines and time. Work then runs only inside a call that
	// polls or waits for it, in an order and after a number of polls that the seed draws.
	Seed *uint64
}

// Host is a [Device] in ordinary memory, made to expose mistakes rather than to be fast. Its addresses
// fault when followed, its work runs late, and it refuses what a GPU would let pass in silence.
// It reaches every other Host of its process, though Info lists no Peers.
type Host struct {
	info Info
	lag  time.Duration

	mu sync.Mutex // taken before space.mu
	// changed is signalled when work ends, is released, or is dropped.
	changed sync.Cond
	// dice is nil unless the device is seeded.
	dice    *mathrand.Rand
	streams map[Stream]*hostStream
	// busy has the streams with work queued, freed ones included.
	busy   []*hostStream
	events map[Event]place
	used   int
	// broken is why nothing more may be queued: a failure, or errClosed.
	broken error
}

var (
	errClosed = errors.New("the device is closed")

	hostDomain = "process-" + rand.Text()
	// serial numbers devices, streams and events, so that none is taken for another's.
	serial atomic.Uintptr
)

// NewHost returns a device that needs no hardware.
func NewHost(config HostConfig) *Host {
	name := cmp.Or(config.Name, fmt.Sprintf("host-%d", serial.Add(1)))
	h := &Host{
		info:    Info{Kind: HostKind, Name: name, ID: name, Memory: cmp.Or(config.Memory, 8<<30), Island: config.Island},
		lag:     cmp.Or(config.Lag, 2*time.Millisecond),
		streams: map[Stream]*hostStream{0: newHostStream()},
		events:  map[Event]place{},
	}
	h.changed.L = &h.mu
	if !config.NoSharing {
		h.info.Domain = hostDomain
	}
	if config.Seed != nil {
		h.dice = mathrand.New(mathrand.NewPCG(*config.Seed, 0))
	}
	return h
}

// Info implements [Device].
func (h *Host) Info() Info { return h.info }

// Fail has the device fail for good, as a GPU does on an illegal access. Queued work
// is dropped, and all that would queue, wait or acquire returns [ErrFailed]. Freeing still works.
func (h *Host) Fail(cause string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.broken == nil {
		h.stop(fmt.Errorf("%s: %w: %s", h.info.Name, ErrFailed, cause))
	}
}

// Outstanding counts what a [Host] has given out and not had back.
type Outstanding struct {
	Allocations, Pinned, Streams, Events, Opened int
}

// Outstanding returns the zero value if nothing has leaked.
func (h *Host) Outstanding() Outstanding {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.outstanding()
}

func (h *Host) outstanding() Outstanding {
	held := space.count(h)
	return Outstanding{
		Allocations: held[allocated], Pinned: held[pinned], Opened: held[opened],
		Streams: len(h.streams) - 1, Events: len(h.events),
	}
}

// Close implements [Device]. What was not freed is let go of, as when a process ends, and reported as an error.
func (h *Host) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stop(fmt.Errorf("%s: %w", h.info.Name, errClosed))
	left := h.outstanding()
	space.abandon(h)
	h.streams = map[Stream]*hostStream{0: newHostStream()}
	clear(h.events)
	if left != (Outstanding{}) {
		return h.errorf("closed with leaks: %+v", left)
	}
	return nil
}

func (h *Host) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", h.info.Name, fmt.Errorf(format, args...))
}
