// Package cuda implements [device.Device] for NVIDIA GPUs.
//
// It loads the driver at run time, so it needs neither cgo nor a toolkit, and a program that
// imports it starts on a machine with no GPU. It needs Linux, a driver of the 470 series or later,
// and compute capability 6.0. It works in each GPU's primary context, as the CUDA runtime does,
// so it takes the pointers and streams of other libraries in the process.
package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/muster/muster/device"
)

// Count returns how many GPUs this process can see.
func Count() (int, error) {
	if err := load(); is(err, noDevice) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	var count int32
	err := cuDeviceGetCount.call(uintptr(unsafe.Pointer(&count)))
	return int(count), err
}

// Open returns a GPU, numbered from 0 among those that CUDA_VISIBLE_DEVICES leaves. It may be open more than once.
func Open(ordinal int) (device.Device, error) {
	count, err := Count()
	if err != nil {
		return nil, err
	}
	if ordinal < 0 || ordinal >= count {
		return nil, fmt.Errorf("cuda: there is no GPU %d: this process sees %d; check nvidia-smi and CUDA_VISIBLE_DEVICES", ordinal, count)
	}
	g := &gpu{ordinal: ordinal, kernels: map[reduction]kernel{}, opened: map[device.Ptr]opening{}}
	if g.id, err = deviceAt(ordinal); err != nil {
		return nil, err
	}
	if g.info, err = describe(g.id, count); err != nil {
		return nil, err
	}
	if err := cuDevicePrimaryCtxRetain.call(uintptr(unsafe.Pointer(&g.context)), uintptr(g.id)); err != nil {
		return nil, err
	}
	if g.info.Domain, err = g.domain(); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

type gpu struct {
	ordinal int
	id      deviceID
	context uintptr
	info    device.Info
	closed  atomic.Bool

	kernelsMu sync.Mutex
	kernels   map[reduction]kernel

	openedMu sync.Mutex
	opened   map[device.Ptr]opening
}

func (g *gpu) Info() device.Info { return g.info }

func (g *gpu) Close() error {
	err := g.within(g.unloadKernels)
	if g.closed.Swap(true) {
		return nil
	}
	if errors.Is(err, device.ErrFailed) {
		err = nil // What a failed context holds goes with it.
	}
	return errors.Join(err, cuDevicePrimaryCtxRelease.call(uintptr(g.id)))
}

// within runs f in the GPU's context. A context is current on an OS thread, which
// may be one that another library lent to Go, so the one before is put back.
func (g *gpu) within(f func() error) error {
	if g.closed.Load() {
		return errClosed
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cuCtxPushCurrent.call(g.context); err != nil {
		return err
	}
	err := f()
	var popped uintptr
	if popErr := cuCtxPopCurrent.call(uintptr(unsafe.Pointer(&popped))); err == nil {
		return popErr
	}
	return err
}

// call makes one call of the driver in the GPU's context.
//
//go:uintptrescapes
func (g *gpu) call(f *function, args ...uintptr) error {
	return g.within(func() error { return f.call(args...) })
}
