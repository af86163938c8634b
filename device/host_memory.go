package device

import (
	"bytes"
	"encoding/binary"
)

// garbage fills memory that nobody has written, so that reading it shows.
const garbage = 0xdb

func scribble(memory []byte) {
	memory[0] = garbage
	for done := 1; done < len(memory); done *= 2 {
		copy(memory[done:], memory[:done])
	}
}

// Alloc implements [Device].
func (h *Host) Alloc(size int) (Ptr, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r, err := h.allocate(allocated, size, h.info.Memory-h.used)
	if err != nil {
		return 0, err
	}
	h.used += size
	return r.start, nil
}

// AllocPinned implements [Device]. Every Host takes the memory for pinned.
func (h *Host) AllocPinned(size int) ([]byte, error) {
	const largest = 64 << 30 // Go ends the process if it cannot allocate
	h.mu.Lock()
	defer h.mu.Unlock()
	r, err := h.allocate(pinned, size, largest)
	if err != nil {
		return nil, err
	}
	return r.bytes, nil
}

func (h *Host) allocate(kind regionKind, size, room int) (*region, error) {
	switch {
	case h.broken != nil:
		return nil, h.broken
	case size <= 0:
		return nil, h.errorf("cannot allocate %d bytes", size)
	case size > room:
		return nil, h.errorf("%w: %d bytes wanted, %d free", ErrOutOfMemory, size, room)
	}
	// Go packs the smallest objects together, at any alignment.
	r := &region{kind: kind, holder: h, bytes: make([]byte, max(size, alignment))[:size:size]}
	scribble(r.bytes)
	space.mu.Lock()
	defer space.mu.Unlock()
	return r, space.add(r)
}

// Free implements [Device]. It refuses memory that queued work uses, or that is open elsewhere.
func (h *Host) Free(p Ptr) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	r, err := space.remove(h, allocated, p)
	if err == nil {
		h.used -= len(r.bytes)
	}
	return err
}

// FreePinned implements [Device]. It refuses memory that queued work uses.
func (h *Host) FreePinned(memory []byte) error {
	r, err := space.remove(h, pinned, PtrOf(memory))
	if err == nil {
		scribble(r.bytes)
	}
	return err
}

// Owns implements [Device].
func (h *Host) Owns(p Ptr, size int) (bool, error) {
	space.mu.Lock()
	defer space.mu.Unlock()
	r := space.find(p)
	if r == nil || r.kind == pinned || r.origin.holder != h {
		return false, nil
	}
	if _, err := r.slice(p, size); err != nil {
		return true, h.errorf("%w", err)
	}
	return true, nil
}

// Share implements [Device].
func (h *Host) Share(p Ptr) ([]byte, error) {
	if err := h.canShare(); err != nil {
		return nil, err
	}
	space.mu.Lock()
	defer space.mu.Unlock()
	if _, err := space.whole(h, allocated, p); err != nil {
		return nil, err
	}
	return binary.LittleEndian.AppendUint64([]byte(hostDomain), uint64(p)), nil
}

// Open implements [Device]. The memory gets new addresses, as it would in another process.
func (h *Host) Open(handle []byte) (Ptr, error) {
	if err := h.canShare(); err != nil {
		return 0, err
	}
	address, ours := bytes.CutPrefix(handle, []byte(hostDomain))
	if !ours || len(address) != 8 {
		return 0, h.errorf("the handle is not from a host device of this process")
	}
	p := Ptr(binary.LittleEndian.Uint64(address))
	space.mu.Lock()
	defer space.mu.Unlock()
	origin := space.find(p)
	if origin == nil || origin.start != p || origin.kind != allocated {
		return 0, h.errorf("the handle's memory has been freed")
	}
	r := &region{kind: opened, holder: h, bytes: origin.bytes, origin: origin}
	err := space.add(r)
	return r.start, err
}

// Shut implements [Device]. It refuses memory that queued work uses.
func (h *Host) Shut(p Ptr) error {
	_, err := space.remove(h, opened, p)
	return err
}

func (h *Host) canShare() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.broken == nil && h.info.Domain == "" {
		return h.errorf("sharing is turned off")
	}
	return h.broken
}
