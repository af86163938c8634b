package device

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"syscall"
)

const (
	// reservationSize is how much address space is taken from the system at a time. It costs no memory.
	reservationSize = 1 << 30
	// alignment is that of CUDA's allocations.
	alignment = 256
)

// regionKind says which method made a region.
type regionKind uint8

const (
	allocated regionKind = iota
	opened
	pinned
	regionKinds
)

func (k regionKind) String() string { return [...]string{"Alloc", "Open", "AllocPinned"}[k] }

// A region is a range of addresses, and the bytes that they stand for.
type region struct {
	kind   regionKind
	start  Ptr
	bytes  []byte
	holder *Host
	// origin is the allocation behind an opened region, and a region of another kind itself.
	origin *region
	// uses counts queued work, and opens the regions whose origin this is.
	uses, opens int
}

// addressSpace has the regions of every Host. A device address is never given out twice, so a stale one is always caught.
type addressSpace struct {
	mu      sync.Mutex
	regions []*region // by start
	// next and end bound what is left of the latest reservation.
	next, end Ptr
}

var space addressSpace

// add enters a region. Its origin is nil unless it is opened.
func (a *addressSpace) add(r *region) error {
	if r.kind == pinned {
		r.start = PtrOf(r.bytes)
	} else if err := a.reserve(r); err != nil {
		return err
	}
	if r.origin == nil {
		r.origin = r
	} else {
		r.origin.opens++
	}
	at, _ := a.search(r.start)
	a.regions = slices.Insert(a.regions, at, r)
	return nil
}

// reserve gives r addresses that fault, with a gap after them so that an overrun lands in no other region.
func (a *addressSpace) reserve(r *region) error {
	span := (len(r.bytes)/alignment + 2) * alignment
	if Ptr(span) > a.end-a.next {
		reservation, err := syscall.Mmap(-1, 0, max(span, reservationSize), syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
		if err != nil {
			return fmt.Errorf("%w: cannot reserve addresses: %w", ErrOutOfMemory, err)
		}
		a.next = PtrOf(reservation)
		a.end = a.next + Ptr(len(reservation))
	}
	r.start = a.next
	a.next += Ptr(span)
	return nil
}

func (a *addressSpace) search(p Ptr) (at int, exact bool) {
	return slices.BinarySearchFunc(a.regions, p, func(r *region, p Ptr) int { return cmp.Compare(r.start, p) })
}

// find returns the region in which p lies, or nil.
func (a *addressSpace) find(p Ptr) *region {
	at, exact := a.search(p)
	if !exact {
		at--
	}
	if at < 0 || p-a.regions[at].start >= Ptr(len(a.regions[at].bytes)) {
		return nil
	}
	return a.regions[at]
}

// whole returns the region of a kind that h was given at p.
func (a *addressSpace) whole(h *Host, kind regionKind, p Ptr) (*region, error) {
	r := a.find(p)
	if r == nil || r.start != p || r.kind != kind || r.holder != h {
		return nil, h.errorf("%#x is not from this device's %v, or was given back already", p, kind)
	}
	return r, nil
}

// remove takes out a region that nothing depends on.
func (a *addressSpace) remove(h *Host, kind regionKind, p Ptr) (*region, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	r, err := a.whole(h, kind, p)
	switch {
	case err != nil:
		return nil, err
	case r.uses > 0:
		return nil, h.errorf("cannot give back %#x from %v: queued work still uses it", p, kind)
	case r.opens > 0:
		return nil, h.errorf("cannot free %#x: it is still open elsewhere", p)
	}
	a.removeIf(func(other *region) bool { return other == r })
	return r, nil
}

func (a *addressSpace) abandon(h *Host) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.removeIf(func(r *region) bool { return r.holder == h })
}

func (a *addressSpace) removeIf(doomed func(*region) bool) {
	a.regions = slices.DeleteFunc(a.regions, func(r *region) bool {
		gone := doomed(r)
		if gone && r.kind == opened {
			r.origin.opens--
		}
		return gone
	})
}

func (a *addressSpace) count(h *Host) (held [regionKinds]int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range a.regions {
		if r.holder == h {
			held[r.kind]++
		}
	}
	return held
}

// release notes that a piece of work is done with its regions.
func (a *addressSpace) release(used []*region) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range used {
		r.uses--
	}
}

// slice returns the size bytes at p, which lies in r.
func (r *region) slice(p Ptr, size int) ([]byte, error) {
	rest := r.bytes[p-r.start:]
	if size < 0 || size > len(rest) {
		return nil, fmt.Errorf("%d bytes at %#x are out of range: its allocation ends after %d", size, p, len(rest))
	}
	return rest[:size], nil
}
