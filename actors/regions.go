package actors

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/muster/muster/messages"
)

// A region is memory from Alloc, which members on this host map read-only. It is offered on a link
// when a call first sends from it, and chunks go by copy until the peer has said that it is mapped.
// So a peer that cannot map it costs nothing but speed.

const (
	// A region starts with generation words, which calls share out, and its data follows.
	generationWords = 512
	regionHeader    = 8 * generationWords
)

type region struct {
	serial uint64
	memory []byte
	handle int
}

// wordPool lends generation words, each the same in every region. Were two calls to share one, either's failure would fail the other.
type wordPool struct {
	free []uint32
	made uint32
}

func (p *wordPool) take() (word uint32, ok bool) {
	if last := len(p.free) - 1; last >= 0 {
		word, p.free = p.free[last], p.free[:last]
		return word, true
	}
	if p.made == generationWords {
		return 0, false
	}
	p.made++
	return p.made - 1, true
}

func (p *wordPool) put(word uint32) { p.free = append(p.free, word) }

// mapping is a peer's region. It is unmapped once it is dropped, and no chunk lies in it.
type mapping struct {
	memory  []byte
	users   int
	dropped bool
}

// regionNews is for a link.
type regionNews struct{ *messages.RegionNews }

func addressOf(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

func generationOf(region []byte, word uint32) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&region[word%generationWords*8]))
}

// Alloc returns zeroed memory that ranks on this host read with no copy. It lasts until Free.
func (g *Group) Alloc(size int) (data []byte, err error) {
	n := g.node
	n.do(func() {
		var r *region
		if r, err = n.newRegion(size); err == nil {
			data = r.memory[regionHeader:]
		}
	})
	return data, err
}

func (n *node) newRegion(size int) (r *region, err error) {
	n.lastRegion++
	r = &region{serial: n.lastRegion}
	if r.memory, r.handle, err = n.Memory.Alloc(r.serial, regionHeader+size); err != nil {
		return nil, err
	}
	at, _ := n.findRegion(r.memory)
	n.regions = slices.Insert(n.regions, at, r)
	return r, nil
}

func (n *node) freeRegion(r *region) error {
	n.regions = slices.DeleteFunc(n.regions, func(other *region) bool { return other == r })
	n.withdraw(r)
	return n.Memory.Free(r.memory, r.handle)
}

// Free undoes Alloc, also after Close.
func (g *Group) Free(data []byte) (err error) {
	n := g.node
	n.doInTurn(func() {
		at, found := n.findRegion(data)
		if !found || addressOf(data) != addressOf(n.regions[at].memory)+regionHeader {
			err = fmt.Errorf("%w: the buffer is not one that Alloc returned, or has been freed", ErrInvalid)
		} else if r := n.regions[at]; n.isInUse(r) {
			err = fmt.Errorf("%w: a call on the buffer has not finished", ErrInvalid)
		} else {
			err = n.freeRegion(r)
		}
	})
	return err
}

// findRegion returns the index of the region that b starts in, or where one would go.
func (n *node) findRegion(b []byte) (int, bool) {
	return slices.BinarySearchFunc(n.regions, addressOf(b), func(r *region, at uintptr) int {
		if r.holds(at) {
			return 0
		}
		return cmp.Compare(addressOf(r.memory), at)
	})
}

func (r *region) holds(at uintptr) bool { return at-addressOf(r.memory) < uintptr(len(r.memory)) }

func (n *node) isInUse(r *region) bool {
	uses := func(q *Request) bool {
		return q != nil && (len(q.Src) > 0 && r.holds(addressOf(q.Src)) || len(q.Dst) > 0 && r.holds(addressOf(q.Dst)))
	}
	for _, g := range n.groupList {
		for c := range g.calls.all() {
			if uses(c.request) {
				return true
			}
		}
	}
	return slices.ContainsFunc(n.groupList, func(g *Group) bool { return slices.ContainsFunc(g.wildcards, uses) })
}

func (n *node) withdraw(r *region) {
	for _, p := range n.peerList {
		if l := p.linkOn(0); l != nil {
			if _, offered := l.offered[r.serial]; offered {
				delete(l.offered, r.serial)
				l.sendNews(messages.RegionNews_FREED, r.serial, 0)
			}
		}
	}
}

// canRead reports whether a peer has mapped a region, and offers it if that has not been done.
func (n *node) canRead(p *peer, r *region) bool {
	l := p.linkOn(0)
	if l == nil || !n.sharesMemory(p) {
		return false
	}
	mapped, offered := l.offered[r.serial]
	if !offered {
		if l.offered == nil {
			l.offered = make(map[uint64]bool)
		}
		l.offered[r.serial] = false
		l.sendNews(messages.RegionNews_OFFERED, r.serial, r.handle)
	}
	return mapped
}

func (l *link) sendNews(kind messages.RegionNews_Kind, serial uint64, handle int) {
	news := &messages.RegionNews{Kind: kind, Serial: serial, Handle: int32(handle)}
	l.transmit(l.node.controlFrame(&messages.Control{Body: &messages.Control_Region{Region: news}}, 0))
}

func (l *link) hear(news regionNews) {
	switch serial := news.Serial; {
	case l.ended:
	case news.Kind == messages.RegionNews_OFFERED && l.mapped[serial] == nil:
		memory, err := l.node.Memory.Map(l.peer.Member, serial, int(news.Handle))
		if err == nil && len(memory) <= regionHeader {
			l.node.Memory.Unmap(memory)
			err = errors.New("it is too short")
		}
		if err != nil {
			l.node.Log.Debug("cannot map a member's buffer; its chunks will be copied", "member", l.peer.Address, "error", err)
			return
		}
		if l.mapped == nil {
			l.mapped = make(map[uint64]*mapping)
		}
		l.mapped[serial] = &mapping{memory: memory}
		l.sendNews(messages.RegionNews_MAPPED, serial, 0)
	case news.Kind == messages.RegionNews_MAPPED:
		if _, offered := l.offered[serial]; offered {
			l.offered[serial] = true
		}
	case news.Kind == messages.RegionNews_FREED:
		l.dropMapping(serial)
	}
}

func (l *link) dropMapping(serial uint64) {
	if m := l.mapped[serial]; m != nil {
		delete(l.mapped, serial)
		m.dropped = true
		l.node.unmapIfUnused(m)
	}
}

func (l *link) dropMappings() {
	for _, serial := range slices.Sorted(maps.Keys(l.mapped)) {
		l.dropMapping(serial)
	}
}

func (n *node) unmapIfUnused(m *mapping) {
	if m.dropped && m.users == 0 {
		n.Memory.Unmap(m.memory)
	}
}
