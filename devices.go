package muster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/device"
)

// Devices returns those of Config.Devices.
func (g *Group) Devices() []device.Device { return g.actor.Devices() }

// AllocOn returns n elements of a device's memory, which are not cleared. The host must not
// read or write them: the slice is for calls with [On], and for cutting up. Give it to [FreeOn].
func AllocOn[T Element](g *Group, d device.Device, n int) ([]T, error) {
	size, err := sizeOn[T](g, d, n)
	if err != nil || n == 0 {
		return nil, err
	}
	p, err := d.Alloc(size)
	if err != nil {
		return nil, fmt.Errorf("muster: cannot allocate %d bytes: %w", size, err)
	}
	return sliceAt[T](p, n), nil
}

// FreeOn frees what [AllocOn] returned.
func FreeOn[T Element](d device.Device, buffer []T) error {
	if cap(buffer) == 0 {
		return nil
	}
	return d.Free(device.PtrOf(buffer))
}

// SliceOn is [AllocOn] for n elements of memory that the caller owns, from any allocator.
func SliceOn[T Element](g *Group, d device.Device, p device.Ptr, n int) ([]T, error) {
	size, err := sizeOn[T](g, d, n)
	if err != nil || n == 0 {
		return nil, err
	}
	owns, err := d.Owns(p, size)
	switch {
	case err != nil:
	case !owns:
		err = errors.New("it is not in that device's memory")
	case uintptr(p)%unsafe.Alignof(*new(T)) != 0:
		err = errors.New("it is not aligned to an element")
	default:
		return sliceAt[T](p, n), nil
	}
	return nil, fmt.Errorf("%w: address %#x: %w", ErrInvalid, p, err)
}

func sizeOn[T Element](g *Group, d device.Device, n int) (int, error) {
	if err := g.check(context.Background()); err != nil {
		return 0, err
	}
	if err := g.actor.CheckDevice(d); err != nil {
		return 0, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return sizeOfBuffer[T](n, math.MaxInt)
}

// sliceAt is safe from the collector, which ignores addresses outside the Go heap.
func sliceAt[T any](p device.Ptr, n int) []T { return unsafe.Slice(*(**T)(unsafe.Pointer(&p)), n) }

// On says that a call's buffers are in a device's memory. Its inputs must be ready, and its
// outputs are when it has finished. A call that allocates its result still returns host memory.
func On(d device.Device) Option { return placed(&actors.Placement{Device: d}) }

// OnStream is [On] for a call that comes after the work that is queued on a stream.
func OnStream(d device.Device, s device.Stream) Option {
	return placed(&actors.Placement{Device: d, After: []actors.Ordering{{Device: d, Stream: s}}})
}

func placed(p *actors.Placement) Option { return func(o *actors.Options) { o.Placement = p } }

// The workspaces of a call on device memory.
const (
	// HostWorkspace stages chunks through pinned memory. It always works, and other ranks' buffers may be anywhere.
	HostWorkspace = actors.HostWorkspace
	// DeviceWorkspace keeps chunks on the devices. All ranks must be on one host, and pass device memory.
	DeviceWorkspace = actors.DeviceWorkspace
)

// Workspace forces one of the two. Otherwise a call takes the device workspace if its ranks allow that.
func Workspace(w actors.Workspace) Option { return func(o *actors.Options) { o.Workspace = w } }
