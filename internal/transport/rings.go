package transport

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/fifo"
	"github.com/muster/muster/messages"
)

const (
	line = messages.HeaderSize
	// controlSize is the room for both sides' signals, ahead of the rings.
	controlSize = 4096
	// wrapMark, in place of a header, says that the next frame is at the start of the ring.
	wrapMark = 1
	// Small frames keep to the first hotSize bytes of a ring while the reader keeps up,
	// so that they touch few pages.
	hotSize    = 64 << 10
	smallFrame = 4 << 10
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
	freed atomic.Uint64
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
	memory       []byte
	doorbell     int
	mine, theirs *signals
	in, out      []byte

	// Positions count bytes from the start of the link.
	written, theyFreed uint64
	read               uint64
	held               fifo.Queue[*packet] // read, and not yet freed
	blocked            bool
}

func newRings(memory []byte, doorbell int, dialed bool) *rings {
	size := (len(memory) - controlSize) / 2
	both := (*[2]signals)(unsafe.Pointer(&memory[0]))
	r := &rings{
		memory: memory, doorbell: doorbell, mine: &both[0], theirs: &both[1],
		in: memory[controlSize:][:size:size], out: memory[controlSize+size:],
	}
	if dialed {
		r.mine, r.theirs, r.in, r.out = r.theirs, r.mine, r.out, r.in
	}
	return r
}

func (r *rings) start(l *link) {
	r.link = l
	l.network.rings = append(l.network.rings, r)
}

func (r *rings) queued() {
	if !r.blocked {
		r.flush()
	}
}

func (r *rings) recall() bool { return false }

func word(ring []byte, offset uint64) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&ring[offset]))
}

func frameSize(length uint32) uint64 { return (line + uint64(length) + line - 1) &^ (line - 1) }

func (r *rings) flush() {
	queue := &r.link.queue
	for queue.Len() > 0 {
		if frameSize((*queue.At(0)).Length) > uint64(len(r.out))/2-line {
			r.link.Close(errors.New("a frame is too large for its ring"))
			return
		}
		if !r.write(*queue.At(0)) {
			return
		}
		r.link.giveBack(queue.Pop(), env.Written)
	}
	if r.blocked {
		r.blocked = false
		r.mine.wanted.Store(0)
	}
}

func (r *rings) write(f *env.Outgoing) bool {
	capacity, size := uint64(len(r.out)), frameSize(f.Length)
	offset := r.written & (capacity - 1)
	at, start := offset, r.written
	if offset+size+line > capacity || offset >= hotSize && size <= smallFrame && r.theirs.freed.Load() >= r.written-offset+hotSize/2 {
		at, start = 0, r.written+capacity-offset
	}
	if !r.reserve(start + size + line) {
		return false
	}
	var header [line]byte
	f.Encode(&header)
	frame := r.out[at : at+size+8]
	copy(frame[line:], f.Bytes())
	*(*uint64)(unsafe.Pointer(&frame[size])) = 0 // The next header, unpublished.
	*(*[line - 8]byte)(frame[8:]) = [line - 8]byte(header[8:])
	word(r.out, at).Store(*(*uint64)(unsafe.Pointer(&header)))
	if at != offset {
		word(r.out, offset).Store(wrapMark)
	}
	r.written = start + size
	r.ring()
	// The next frame's payload, and the header after it, can then be written at once.
	prefetchToWrite(unsafe.Pointer(&r.out[(r.written+line)&(capacity-1)]))
	prefetchToWrite(unsafe.Pointer(&r.out[(r.written+2*line)&(capacity-1)]))
	return true
}

// reserve reports whether the outgoing ring is free up to a position, and asks for that if not.
func (r *rings) reserve(end uint64) bool {
	capacity := uint64(len(r.out))
	if end <= r.theyFreed+capacity {
		return true
	}
	if r.theyFreed = r.theirs.freed.Load(); end <= r.theyFreed+capacity {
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

// poll reports whether it moved anything.
func (r *rings) poll() bool {
	read, written := r.read, r.written
	for mask := uint64(len(r.in) - 1); ; {
		offset := r.read & mask
		first := word(r.in, offset).Load()
		if first == 0 {
			break
		}
		if first == wrapMark && offset > 0 {
			r.read += mask + 1 - offset
		} else if err := r.deliver(offset); err != nil {
			r.link.Close(err)
			return true
		}
	}
	if r.held.Len() > 0 && r.read == read {
		r.evict(r.theirs.wanted.Load())
	}
	if r.blocked {
		r.flush()
	}
	return r.read != read || r.written != written
}

func (r *rings) deliver(offset uint64) error {
	prefetch(unsafe.Pointer(&r.in[(offset+line)&uint64(len(r.in)-1)]))
	prefetch(unsafe.Pointer(&r.in[(offset+2*line)&uint64(len(r.in)-1)]))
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
	r.held.Push(p)
	r.read += size
	r.link.handler.Received(&p.Packet)
	return nil
}

// free gives the writer the room of released packets.
func (r *rings) free() {
	for r.held.Len() > 0 && (*r.held.At(0)).released {
		r.held.Pop().recycle()
	}
	freed := r.read
	if r.held.Len() > 0 {
		freed = (*r.held.At(0)).position
	}
	r.mine.freed.Store(freed)
	if wanted := r.theirs.wanted.Load(); wanted != 0 && wanted <= freed {
		r.ring()
	}
}

// evict copies the packets before a position out of the ring.
func (r *rings) evict(before uint64) {
	for r.held.Len() > 0 && (*r.held.At(0)).position < before {
		p := r.held.Pop()
		p.keep(p.Payload)
		p.rings = nil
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
		r.link.network.removeRings(r)
		r.link.network.retired.add(r.memory)
	} else {
		_ = unix.Munmap(r.memory)
	}
	_ = unix.Close(r.doorbell)
}
