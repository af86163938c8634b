package parcel

import (
	"slices"
	"unsafe"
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
	o.lent = size
	c.regions.mu.Unlock()
	clear(o.memory[:size])
	return o.memory[:size:size]
}

// TakeBack ends the use of what Lend gave. It ignores any other memory.
func (c *Conn) TakeBack(data []byte) {
	r := c.regions
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if o := r.lentAt(data); o != nil {
		if o.lent, o.users = 0, o.users-1; r.freed {
			o.free()
			r.own = slices.DeleteFunc(r.own, func(other *region) bool { return other == o })
		}
	}
}

func (r *regions) lentAt(data []byte) *region {
	for _, o := range r.own {
		if o.lent > 0 && unsafe.SliceData(o.memory) == unsafe.SliceData(data) {
			return o
		}
	}
	return nil
}

// useLent returns the lent region that data starts, and counts one more use of it.
func (r *regions) useLent(data []byte) *region {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.lentAt(data)
	if o == nil || o.revoked {
		return nil
	}
	o.users++
	return o
}

// Lent reports whether the data is the user's own memory, and no copy of it.
func (d Data) Lent() bool { return d.lent }

// Revoke puts a private copy under lent data. The other end, which may not be done with
// it, then neither sees what the user writes there nor writes there itself.
func (c *Conn) Revoke(d Data) {
	c.regions.mu.Lock()
	defer c.regions.mu.Unlock()
	if o := d.own; !o.revoked {
		o.revoked = true
		makePrivate(o.memory, o.lent)
	}
}
