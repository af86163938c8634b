package muster

import (
	"context"
	"fmt"
	"unsafe"
)

// maxAlloc is beyond any host's memory, and within its address space.
const maxAlloc = 1 << 44

// Alloc returns n zeroed elements that ranks on this host read with no copy, which makes large
// calls faster. The slice is used as any other, by any of the member's groups. Other ranks need not
// do the same. It is outside the Go heap, holds a file descriptor, and lasts until [Free], even past Close.
func Alloc[T Element](g *Group, n int) ([]T, error) {
	if err := g.check(context.Background()); err != nil || n == 0 {
		return nil, err
	}
	size, err := sizeOfBuffer[T](n, maxAlloc)
	if err != nil {
		return nil, err
	}
	memory, err := g.actor.Alloc(size)
	if err != nil {
		return nil, fmt.Errorf("muster: cannot allocate %d bytes: %w", size, err)
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), n), nil
}

// Free frees what [Alloc] returned, which must not be touched again. It refuses while a call is using it.
func Free[T Element](g *Group, buffer []T) error {
	if err := g.check(context.Background()); err != nil || cap(buffer) == 0 {
		return err
	}
	return g.actor.Free(bytesOf(buffer[:1]))
}

// sizeOfBuffer returns the bytes in n elements, unless they would pass a limit.
func sizeOfBuffer[T Element](n, limit int) (int, error) {
	each := int(unsafe.Sizeof(*new(T)))
	if n < 0 || n > limit/each {
		return 0, fmt.Errorf("%w: a buffer cannot have %d elements", ErrInvalid, n)
	}
	return n * each, nil
}
