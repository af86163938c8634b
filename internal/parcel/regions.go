package parcel

import (
	"errors"
	"fmt"
	"math/bits"
	"net"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// minShared is the least data that is worth a region.
	minShared = 32 << 10
	// Regions are kept for reuse, since touching a new one costs more than copying into it.
	maxIdleBytes, maxRegions = 512 << 20, 256
)

// region is shared memory that one end owns, and lends to the other with a parcel.
type region struct {
	id     uint64
	memory []byte
	fd     int // until it has been sent
	// users counts the parcels that use the region, and the user if it is lent.
	users int
	lent  int // how many bytes
	// revoked says that the other end's mapping is no longer this memory.
	revoked bool
}

// foreign is one of the other end's regions. It stays mapped while in use, whatever that end says.
type foreign struct {
	memory    []byte
	users     int
	forgotten bool
}

// regions is both ends' shared memory, as one end has it mapped. Its methods accept nil,
// which stands for a connection between hosts.
type regions struct {
	conn *net.UnixConn

	mu     sync.Mutex
	own    []*region
	lastID uint64
	freed  bool
	theirs map[uint64]*foreign
	// arrived holds descriptors that have come, in the order of the parcels that will name them.
	arrived []int
	control []byte
}

func newRegions(conn *net.UnixConn) *regions {
	return &regions{conn: conn, theirs: make(map[uint64]*foreign), control: make([]byte, unix.CmsgSpace(4))}
}

// take returns a free region for data of a size, or nil if the data should go in chunks.
func (r *regions) take(size int) *region {
	if r == nil || size < minShared || size > MaxData {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	rounded := 1 << bits.Len(uint(size-1)) // Pages that are never touched cost nothing.
	if i := slices.IndexFunc(r.own, func(o *region) bool { return o.users == 0 && !o.revoked && len(o.memory) == rounded }); i >= 0 {
		r.own[i].users++
		return r.own[i]
	}
	if len(r.own) >= maxRegions || r.freed {
		return nil
	}
	fd, memory, err := create(rounded)
	if err != nil {
		return nil
	}
	r.lastID++
	r.own = append(r.own, &region{id: r.lastID, memory: memory, fd: fd, users: 1})
	return r.own[len(r.own)-1]
}

func (r *regions) put(id uint64) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.own, func(o *region) bool { return o.id == id && o.users > 0 }); i >= 0 {
		r.own[i].users--
	}
}

// trim frees the oldest idle regions beyond the limit, and returns their numbers.
func (r *regions) trim() (freed []uint64) {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	idle := 0
	for i := len(r.own) - 1; i >= 0; i-- {
		if o := r.own[i]; o.users == 0 {
			if idle += len(o.memory); idle > maxIdleBytes || o.revoked {
				o.free()
				freed, r.own = append(freed, o.id), slices.Delete(r.own, i, i+1)
			}
		}
	}
	return freed
}

func (o *region) free() {
	_ = unix.Munmap(o.memory)
	if o.fd >= 0 {
		_ = unix.Close(o.fd)
	}
}

// write sends a parcel, with its region's descriptor the first time.
func (r *regions) write(parcel []byte, o *region) error {
	r.mu.Lock()
	fd := o.fd
	o.fd = -1
	r.mu.Unlock()
	if fd >= 0 {
		defer func() { _ = unix.Close(fd) }()
		n, _, err := r.conn.WriteMsgUnix(parcel, unix.UnixRights(fd), nil)
		if parcel = parcel[max(n, 0):]; err != nil || len(parcel) == 0 {
			return err
		}
	}
	_, err := r.conn.Write(parcel)
	return err
}

// Read reads the connection, and keeps any descriptor that comes along.
func (r *regions) Read(b []byte) (int, error) {
	n, size, _, _, err := r.conn.ReadMsgUnix(b, r.control)
	parts, _ := unix.ParseSocketControlMessage(r.control[:max(size, 0)])
	for i := range parts {
		fds, _ := unix.ParseUnixRights(&parts[i])
		r.arrived = append(r.arrived, fds...)
	}
	return max(n, 0), err
}

// find returns the start of one of the other end's regions, and counts a use of it.
func (r *regions) find(id uint64, size int) (Data, error) {
	if r == nil {
		return Data{}, errors.New("a parcel from another host names shared memory")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.theirs[id] == nil {
		if len(r.arrived) == 0 {
			return Data{}, errors.New("shared memory did not arrive; the limit on open files may be too low")
		}
		memory, err := attach(r.arrived[0])
		if r.arrived = r.arrived[1:]; err != nil {
			return Data{}, err
		}
		r.theirs[id] = &foreign{memory: memory}
	}
	f := r.theirs[id]
	if size > len(f.memory) {
		return Data{}, fmt.Errorf("a parcel has %d bytes in a region of %d", size, len(f.memory))
	}
	f.users++
	return Data{Bytes: f.memory[:size:size], theirs: id}, nil
}

// unuse ends one use of a foreign region, or else the other end's interest in it.
func (r *regions) unuse(id uint64, forget bool) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.theirs[id]
	if f == nil {
		return
	}
	if f.forgotten = f.forgotten || forget; !forget {
		f.users--
	}
	if f.forgotten && f.users == 0 {
		_ = unix.Munmap(f.memory)
		delete(r.theirs, id)
	}
}

func (r *regions) unmapAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.own = slices.DeleteFunc(r.own, func(o *region) bool {
		if o.lent == 0 {
			o.free()
		}
		return o.lent == 0
	})
	for _, f := range r.theirs {
		_ = unix.Munmap(f.memory)
	}
	clear(r.theirs)
	for _, fd := range r.arrived {
		_ = unix.Close(fd)
	}
	r.arrived, r.freed = nil, true
}
