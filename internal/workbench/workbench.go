// Package workbench holds all that a rank borrows from one device: streams, events and
// pooled workspaces. It knows nothing of ranks. But for Mark and Unmark, it is used on the device's thread alone.
package workbench

import (
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"sync"

	"github.com/muster/muster/device"
)

// Queue picks one of the bench's streams. Each has its own, so that copies in both directions and reductions overlap.
type Queue int

// The queues.
const (
	Downloads Queue = iota
	Uploads
	Computing
	queues
)

// keptPinned is how many unused pinned buffers are kept.
const keptPinned = 16

// Bench makes each thing on first use, and frees all at Clean.
type Bench struct {
	device.Device
	streams            []device.Stream
	pinned, idlePinned [][]byte
	slots, idleSlots   []*Slot
	// opened holds, by owner and handle, the slots of others.
	opened map[string]map[string]device.Ptr

	// cleaning keeps Clean from freeing an event that Mark is recording. eventsMu is never held across a driver's call.
	cleaning           sync.RWMutex
	cleaned            bool
	eventsMu           sync.Mutex
	events, idleEvents []device.Event
}

// Slot is device memory for one chunk. It lasts until Clean, since peers keep it open.
type Slot struct {
	Ptr    device.Ptr
	handle []byte
}

// New returns an empty bench.
func New(d device.Device) *Bench {
	return &Bench{Device: d, opened: make(map[string]map[string]device.Ptr)}
}

func pop[T any](items *[]T) (item T, ok bool) {
	if last := len(*items) - 1; last >= 0 {
		item, *items, ok = (*items)[last], (*items)[:last], true
	}
	return item, ok
}

// Stream returns the stream of a queue.
func (b *Bench) Stream(q Queue) (device.Stream, error) {
	for len(b.streams) < int(queues) {
		s, err := b.NewStream()
		if err != nil {
			return 0, err
		}
		b.streams = append(b.streams, s)
	}
	return b.streams[q], nil
}

// Mark returns an event at the end of a stream. Give it to Unmark when it is no longer needed.
func (b *Bench) Mark(s device.Stream) (e device.Event, err error) {
	b.cleaning.RLock()
	defer b.cleaning.RUnlock()
	if b.cleaned {
		return 0, errors.New("the member has closed")
	}
	b.eventsMu.Lock()
	e, ok := pop(&b.idleEvents)
	b.eventsMu.Unlock()
	if !ok {
		if e, err = b.NewEvent(); err != nil {
			return 0, err
		}
		b.eventsMu.Lock()
		b.events = append(b.events, e)
		b.eventsMu.Unlock()
	}
	if err = b.Record(e, s); err != nil {
		b.Unmark(e)
	}
	return e, err
}

// Unmark takes an event back.
func (b *Bench) Unmark(e device.Event) {
	b.eventsMu.Lock()
	defer b.eventsMu.Unlock()
	b.idleEvents = append(b.idleEvents, e)
}

// TakePinned returns at least so many bytes of pinned memory.
func (b *Bench) TakePinned(size int) ([]byte, error) {
	size = 1 << bits.Len(uint(max(size, 4096)-1))
	if i := slices.IndexFunc(b.idlePinned, func(idle []byte) bool { return len(idle) == size }); i >= 0 {
		memory := b.idlePinned[i]
		b.idlePinned = slices.Delete(b.idlePinned, i, i+1)
		return memory, nil
	}
	memory, err := b.AllocPinned(size)
	if err != nil {
		return nil, fmt.Errorf("no room for %d bytes of pinned memory: %w", size, err)
	}
	b.pinned = append(b.pinned, memory)
	return memory, nil
}

// ReturnPinned undoes TakePinned. It frees the buffer that has been unused for longest, if there are too many.
func (b *Bench) ReturnPinned(memory []byte) error {
	if b.idlePinned = append(b.idlePinned, memory); len(b.idlePinned) <= keptPinned {
		return nil
	}
	oldest := b.idlePinned[0]
	b.idlePinned = slices.Delete(b.idlePinned, 0, 1)
	b.pinned = slices.DeleteFunc(b.pinned, func(other []byte) bool { return &other[0] == &oldest[0] })
	return b.FreePinned(oldest)
}

// TakeSlot returns a slot. The size must be the same each time.
func (b *Bench) TakeSlot(size int) (*Slot, error) {
	if s, ok := pop(&b.idleSlots); ok {
		return s, nil
	}
	p, err := b.Alloc(size)
	if err != nil {
		return nil, fmt.Errorf("no room for %d more bytes of device workspace: %w", size, err)
	}
	s := &Slot{Ptr: p}
	b.slots = append(b.slots, s)
	return s, nil
}

// ReturnSlot undoes TakeSlot.
func (b *Bench) ReturnSlot(s *Slot) { b.idleSlots = append(b.idleSlots, s) }

// Abandon leaves a slot allocated for as long as the device is open, since a peer may still read it.
func (b *Bench) Abandon(s *Slot) {
	b.slots = slices.DeleteFunc(b.slots, func(other *Slot) bool { return other == s })
}

// Handle returns what a peer opens a slot by.
func (b *Bench) Handle(s *Slot) (_ []byte, err error) {
	if s.handle == nil {
		s.handle, err = b.Share(s.Ptr)
	}
	return s.handle, err
}

// Reach returns the address of another's slot, which stays open until Forget.
func (b *Bench) Reach(owner string, handle []byte) (device.Ptr, error) {
	if p, ok := b.opened[owner][string(handle)]; ok {
		return p, nil
	}
	p, err := b.Open(handle)
	if err != nil {
		return 0, err
	}
	if b.opened[owner] == nil {
		b.opened[owner] = make(map[string]device.Ptr)
	}
	b.opened[owner][string(handle)] = p
	return p, nil
}

// Forget shuts the slots of one owner, once nothing reads them.
func (b *Bench) Forget(owner string) error {
	opened := b.opened[owner]
	if opened == nil {
		return nil
	}
	delete(b.opened, owner)
	return errors.Join(each(b.streams, b.Synchronize), each(slices.Collect(maps.Values(opened)), b.Shut))
}

// ForgetAll shuts the slots of all others.
func (b *Bench) ForgetAll() error { return each(slices.Sorted(maps.Keys(b.opened)), b.Forget) }

// Clean frees all that the bench holds. The device stays open.
func (b *Bench) Clean() error {
	b.cleaning.Lock()
	defer b.cleaning.Unlock()
	b.cleaned = true
	return errors.Join(
		each(b.streams, b.Synchronize), b.ForgetAll(),
		each(b.slots, func(s *Slot) error { return b.Free(s.Ptr) }),
		each(b.pinned, b.FreePinned),
		each(b.events, b.FreeEvent), each(b.streams, b.FreeStream),
	)
}

// each goes on after an error, and returns the first.
func each[T any](items []T, f func(T) error) (first error) {
	for _, item := range items {
		if err := f(item); first == nil {
			first = err
		}
	}
	return first
}
