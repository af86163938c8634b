package cuda

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/muster/muster/device"
)

// blockSize is the unit in which the driver exports memory. Smaller allocations share
// a block, so a handle on one would also give away its neighbours.
const blockSize = 2 << 20

// requested has the size that was asked for, by the device.Ptr that Alloc returned. It
// is the process's, because a GPU that is open twice has the same memory both times.
var requested sync.Map

func (g *gpu) Alloc(size int) (device.Ptr, error) {
	if size <= 0 {
		return 0, fmt.Errorf("cuda: cannot allocate %d bytes", size)
	}
	var p device.Ptr
	err := device.ErrOutOfMemory
	if size <= g.info.Memory {
		err = g.call(cuMemAlloc, uintptr(unsafe.Pointer(&p)), uintptr(size+blockSize-1)/blockSize*blockSize)
	}
	if err != nil {
		return 0, fmt.Errorf("cannot allocate %d bytes on GPU %d, which has %d in all: %w", size, g.ordinal, g.info.Memory, err)
	}
	requested.Store(p, size)
	return p, nil
}

func (g *gpu) Free(p device.Ptr) error {
	if _, ok := requested.LoadAndDelete(p); !ok {
		return fmt.Errorf("cuda: cannot free %#x: it is not from Alloc, or is free already", p)
	}
	return g.call(cuMemFree, uintptr(p))
}

func (g *gpu) Owns(p device.Ptr, size int) (bool, error) {
	a, err := g.allocationAt(p)
	if err != nil || a.memoryType != deviceMemory || int(a.ordinal) != g.ordinal {
		return false, err
	}
	if exact, ok := requested.Load(a.start); ok {
		a.size = exact.(int)
	}
	if left := a.size - int(p-a.start); size > left {
		return true, fmt.Errorf("cuda: %d bytes at %#x run past the end of their allocation, which has %d from there", size, p, max(left, 0))
	}
	return true, nil
}

func (g *gpu) AllocPinned(size int) ([]byte, error) {
	if size <= 0 {
		return nil, fmt.Errorf("cuda: cannot pin %d bytes", size)
	}
	var p *byte
	if err := g.call(cuMemHostAlloc, uintptr(unsafe.Pointer(&p)), uintptr(size), pinnedPortable); err != nil {
		return nil, fmt.Errorf("cannot pin %d bytes of host memory: %w", size, err)
	}
	return unsafe.Slice(p, size), nil
}

func (g *gpu) FreePinned(b []byte) error { return g.call(cuMemFreeHost, uintptr(device.PtrOf(b))) }

// allocation is what the driver knows of an address. Its memoryType is zero if it knows nothing.
type allocation struct {
	context    uintptr
	serial     uint64 // No other allocation of the process ever has the same.
	start      device.Ptr
	size       int
	memoryType uint32
	ordinal    int32
}

func (g *gpu) allocationAt(p device.Ptr) (allocation, error) {
	a := new(allocation)
	names := [...]attribute{pointerContext, pointerBufferID, pointerRangeStart, pointerRangeSize, pointerMemoryType, pointerOrdinal}
	places := [len(names)]unsafe.Pointer{
		unsafe.Pointer(&a.context), unsafe.Pointer(&a.serial), unsafe.Pointer(&a.start),
		unsafe.Pointer(&a.size), unsafe.Pointer(&a.memoryType), unsafe.Pointer(&a.ordinal),
	}
	err := g.call(cuPointerGetAttributes, uintptr(len(names)), uintptr(unsafe.Pointer(&names)), uintptr(unsafe.Pointer(&places)), uintptr(p))
	return *a, err
}
