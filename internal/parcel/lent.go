package parcel

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A region can be lent to the user, whose data then needs no copy. It stays mapped
// until it is taken back, even if the connection closes first.

// Lend returns zeroed memory that Stage recognises.
func (c *Conn) Lend(size int) []byte {
	o := c.regions.take(size)
	if o == nil {
		return make([]byte, size)
	}
	c.regions.mu.Lock()
	o.lent = true
	c.regions.mu.Unlock()
	clear(o.memory[:size])
	return o.memory[:size:size]
}

// TakeBack ends the use of what Lend gave. It ignores any other memory.
func (c *Conn) TakeBack(data []byte) {
	r := c.regions
	if o := r.lentAt(data); o != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		if o.lent, o.busy = false, false; r.freed {
			o.free()
			r.own = slices.DeleteFunc(r.own, func(other *region) bool { return other == o })
		}
	}
}

func (r *regions) lentAt(data []byte) *region {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, o := range r.own {
		if o.lent && unsafe.SliceData(o.memory) == unsafe.SliceData(data) {
			return o
		}
	}
	return nil
}

// Lent reports whether the data is the user's own memory, and no copy of it.
func (d Data) Lent() bool { return d.lent }

// Revoke puts private memory under lent data, so that the other end can no longer write to it.
func (c *Conn) Revoke(d Data) {
	c.regions.mu.Lock()
	defer c.regions.mu.Unlock()
	d.own.revoked.Store(true)
	const flags = unix.MAP_FIXED | unix.MAP_PRIVATE | unix.MAP_ANON
	_, _ = unix.MmapPtr(-1, 0, unsafe.Pointer(&d.own.memory[0]), uintptr(len(d.own.memory)), unix.PROT_READ|unix.PROT_WRITE, flags)
}
