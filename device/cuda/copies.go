package cuda

import (
	"fmt"
	"runtime"
	"unsafe"

	"github.com/muster/muster/device"
)

func (g *gpu) Upload(s device.Stream, dst device.Ptr, src []byte) error {
	if len(src) == 0 {
		return nil
	}
	if err := g.call(cuMemcpyHtoDAsync, uintptr(dst), uintptr(unsafe.Pointer(&src[0])), uintptr(len(src)), uintptr(s)); err != nil {
		return err
	}
	return g.awaitUnlessPinned(s, src)
}

func (g *gpu) Download(s device.Stream, dst []byte, src device.Ptr) error {
	if len(dst) == 0 {
		return nil
	}
	if err := g.call(cuMemcpyDtoHAsync, uintptr(unsafe.Pointer(&dst[0])), uintptr(src), uintptr(len(dst)), uintptr(s)); err != nil {
		return err
	}
	return g.awaitUnlessPinned(s, dst)
}

// awaitUnlessPinned is needed because the driver may or may not wait for a copy of pageable memory.
func (g *gpu) awaitUnlessPinned(s device.Stream, host []byte) error {
	defer runtime.KeepAlive(host)
	if a, err := g.allocationAt(device.PtrOf(host)); err == nil && a.memoryType == hostMemory {
		return nil
	}
	return g.Synchronize(s)
}

func (g *gpu) Copy(s device.Stream, dst, src device.Ptr, size int) error {
	if size <= 0 {
		return refuseNegative(size)
	}
	return g.call(cuMemcpyAsync, uintptr(dst), uintptr(src), uintptr(size), uintptr(s))
}

func (g *gpu) Clear(s device.Stream, dst device.Ptr, size int) error {
	if size <= 0 {
		return refuseNegative(size)
	}
	return g.call(cuMemsetD8Async, uintptr(dst), 0, uintptr(size), uintptr(s))
}

func refuseNegative(length int) error {
	if length < 0 {
		return fmt.Errorf("cuda: a length of %d is negative", length)
	}
	return nil
}
