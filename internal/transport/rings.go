package transport

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/cache"
	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

const (
	line = messages.HeaderSize
	// controlSize is the room for both sides' signals, ahead of the rings.
	controlSize = 4096
	// wrapMark, in place of a header, says that the next frame is at the start of the ring.
	wrapMark = 1
	// While the reader keeps up, a lap of the ring ends early, so that it stays in the cache:
	// once lapFrames of its largest frames have been freed, and no less than minLap bytes.
	lapFrames, minLap = 2, 32 << 10
)

// ringSize gives each direction of a link less room as the group grows. The least
// holds two frames of the largest chunk.
func ringSize(groupSize int) int {
	if groupSize <= 8 {
		return 2 << 20
	}
	return 1 << 20
}

// signals are the words that one side writes for the other, each on its own pair of cache lines.
type signals struct {
	// freed is how far this side is done with its incoming ring.
	freed uint64
	_     [120]byte
	// wanted, unless zero, is how far the peer must free for this side's next frame to fit.
	wanted atomic.Uint64
	_      [120]byte
	// asleep asks for the doorbell. Whoever rings it clears the word.
	asleep atomic.Uint32
	_      [124]byte
}

// rings carries a link through shared memory, a ring in each direction. A frame is
// published by the first word of its header, so a reader polls the very line that it
// will need. Payloads are used where they lie, and are moved out only if the writer
// needs the room. A Unix socket is the doorbell, and tells when the peer has exited.
type rings struct {
	link         *link
	poller       *Poller
	memory       []byte
	doorbell     int
	mine, theirs *signals
	in, out      []byte

	maxPayload uint32

	// Positions count bytes from the start of the link.
	written, theyFreed uint64
	read               uint64
	lap                uint64
	// oldest and newest are the ends of the list of packets that have been read, and not yet freed.
	oldest, newest *packet
	blocked        bool
	// Something has been written or released, and the peer may be asleep.
	wrote, released bool
}

func newRings(memory []byte, doorbell int, dialed bool) *rings {
	size := (len(memory) - controlSize) / 2
	both := (*[2]signals)(unsafe.Pointer(&memory[0]))
	r := &rings{
		memory: memory, doorbell: doorbell, lap: minLap, maxPayload: uint32(size/2 - 2*line), mine: &both[0], theirs: &both[1],
		in: memory[controlSize:][:size:size], out: memory[controlSize+size:],
	}
	if dialed {
		r.mine, r.theirs, r.in, r.out = r.theirs, r.mine, r.out, r.in
	}
	return r
}

func (r *rings) start(l *link) {
	r.link, r.poller, l.rings = l, l.network.Poller, r
	l.network.rings = append(l.network.rings, r)
}

func (r *rings) queued() {
	if !r.blocked {
		r.flush()
	}
}

func (r *rings) recall() bool { return false }

func word(ring []byte, offset uint64) *uint64 { return (*uint64)(unsafe.Pointer(&ring[offset])) }

func frameSize(length uint32) uint64 { return (line + uint64(length) + line - 1) &^ (line - 1) }

func (r *rings) flush() {
	queue := &r.link.queue
	for queue.Len() > 0 {
		f := *queue.At(0)
		if f.Length > r.maxPayload {
			r.link.Close(errors.New("a frame is too large for its ring"))
			return
		}
		if !r.write(&f.Header, f.Bytes()) {
			return
		}
		r.link.giveBack(queue.Pop(), env.Written)
	}
	if r.blocked {
		r.blocked = false
		r.mine.wanted.Store(0)
	}
}

func (r *rings) write(h *messages.Header, payload []byte) bool {
	capacity, size := uint64(len(r.out)), frameSize(h.Length)
	offset := r.written & (capacity - 1)
	at, start := offset, r.written
	r.lap = max(r.lap, lapFrames*size)
	if offset+size+line > capacity || offset >= r.lap && atomic.LoadUint64(&r.theirs.freed) >= r.written-offset+r.lap {
		at, start = 0, r.written+capacity-offset
	}
	if end := start + size + line; end > r.theyFreed+capacity && !r.reserve(end) {
		return false
	}
	frame := r.out[at : at+size+8]
	if len(payload) > 0 {
		cache.Copy(frame[line:], payload)
	}
	*word(frame, size) = 0 // The next header, unpublished.
	cache.Publish(word(frame, 0), h.EncodeRest((*[line]byte)(frame)))
	if at != offset {
		cache.Publish(word(r.out, offset), wrapMark)
		r.lap = max(minLap, lapFrames*size, r.lap/2)
	}
	r.written, r.wrote = start+size, true
	r.poller.traffic, r.poller.unannounced = r.poller.traffic+int(size), true
	// The next frame's payload, and the header after it, can then be written at once.
	cache.PrefetchToWrite(unsafe.Add(unsafe.Pointer(&r.out[0]), at+size+line))
	return true
}

// reserve reports whether the outgoing ring is free up to a position, and asks for that if not.
func (r *rings) reserve(end uint64) bool {
	capacity := uint64(len(r.out))
	if r.theyFreed = atomic.LoadUint64(&r.theirs.freed); end <= r.theyFreed+capacity {
		return true
	}
	r.blocked = true
	if r.mine.wanted.Load() != end-capacity {
		r.mine.wanted.Store(end - capacity)
		r.ring()
	}
	return false
}

func (r *rings) ring() {
	if r.theirs.asleep.Load() != 0 && r.theirs.asleep.Swap(0) != 0 {
		_, _ = unix.Write(r.doorbell, []byte{0}) // A full or closed socket needs no ring.
	}
}

// announce wakes the peer if it waits for what this side has done. A fence must come first:
// either the peer then sees the deed before it sleeps, or this side sees that it is asleep.
func (r *rings) announce() {
	if r.wrote {
		r.ring()
	} else if wanted := r.theirs.wanted.Load(); wanted != 0 && wanted <= r.mine.freed {
		r.ring()
	}
	r.wrote, r.released = false, false
}

// isQuiet reports whether poll has nothing to do.
func (r *rings) isQuiet() bool {
	return atomic.LoadUint64(word(r.in, r.read&uint64(len(r.in)-1))) == 0 && r.oldest == nil && !r.blocked
}

// poll reports whether it moved anything.
func (r *rings) poll() bool {
	read, written := r.read, r.written
	for mask := uint64(len(r.in) - 1); ; {
		offset := r.read & mask
		first := atomic.LoadUint64(word(r.in, offset))
		if first == 0 {
			break
		}
		if first == wrapMark && offset > 0 {
			r.read += mask + 1 - offset
			r.free() // The writer may need the room that was skipped.
		} else if err := r.deliver(offset); err != nil {
			r.link.Close(err)
			return true
		}
	}
	if r.oldest != nil && r.read == read && r.oldest.position < r.theirs.wanted.Load() {
		r.evict(r.theirs.wanted.Load())
		return true
	}
	if r.blocked {
		r.flush()
	}
	return r.read != read || r.written != written
}

func (r *rings) deliver(offset uint64) error {
	cache.Prefetch(unsafe.Add(unsafe.Pointer(&r.in[0]), offset+line))
	p := r.link.newPacket()
	if err := p.Decode((*[line]byte)(r.in[offset:])); err != nil {
		return err
	}
	size := frameSize(p.Length)
	if offset+size+line > uint64(len(r.in)) {
		return errors.New("a frame runs past the end of its ring")
	}
	p.Payload = r.in[offset+line:][:p.Length:p.Length]
	p.rings, p.position = r, r.read
	if r.oldest == nil {
		r.oldest = p
	} else {
		r.newest.next = p
	}
	r.newest = p
	r.read += size
	r.link.handler.Received(&p.Packet)
	return nil
}

// free gives the writer the room of released packets.
func (r *rings) free() {
	for r.oldest != nil && r.oldest.released {
		r.takeOldest().recycle()
	}
	freed := r.read
	if r.oldest != nil {
		freed = r.oldest.position
	}
	cache.Publish(&r.mine.freed, freed)
	r.released, r.poller.unannounced = true, true
}

func (r *rings) takeOldest() *packet {
	p := r.oldest
	r.oldest, p.next, p.rings = p.next, nil, nil
	return p
}

// evict copies the packets before a position out of the ring.
func (r *rings) evict(before uint64) {
	for r.oldest != nil && r.oldest.position < before {
		p := r.takeOldest()
		p.keep(p.Payload)
		r.free()
	}
}

// answerDoorbell empties the doorbell. If the peer has gone, it first takes what the peer left.
func (r *rings) answerDoorbell() {
	var rung [64]byte
	if n, err := unix.Read(r.doorbell, rung[:]); n > 0 || err == unix.EAGAIN || err == unix.EINTR {
		return
	}
	r.poll()
	r.link.Close(errHungUp)
}

func (r *rings) close() {
	if r.link != nil {
		r.evict(r.read)
		r.link.rings = nil
		r.link.network.removeRings(r)
		r.link.network.retired.add(r.memory)
	} else {
		_ = unix.Munmap(r.memory)
	}
	_ = unix.Close(r.doorbell)
}
