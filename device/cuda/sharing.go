package cuda

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"unsafe"

	"github.com/muster/muster/device"
)

// process tells this process's handles from those of others, which a pid would not in containers.
var process = rand.Uint64()

// handle is what Share encodes. The driver will not open a process's own IPC handle, so the address goes along.
type handle struct {
	IPC                      ipcHandle
	Process, Address, Serial uint64
}

// opening counts the times that an address came from Open, and has not been shut.
type opening struct {
	count  int
	mapped bool
}

func (g *gpu) Share(p device.Ptr) ([]byte, error) {
	a, err := g.allocationAt(p)
	if err != nil {
		return nil, err
	}
	if a.memoryType != deviceMemory || a.start != p {
		return nil, fmt.Errorf("cuda: cannot share %#x: it is not the start of an allocation on a GPU", p)
	}
	h := handle{Process: process, Address: uint64(p), Serial: a.serial}
	if err := g.call(cuIpcGetMemHandle, uintptr(unsafe.Pointer(&h.IPC)), uintptr(p)); err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.LittleEndian, h)
}

func (g *gpu) Open(encoded []byte) (device.Ptr, error) {
	var h handle
	if n, err := binary.Decode(encoded, binary.LittleEndian, &h); err != nil || n != len(encoded) {
		return 0, fmt.Errorf("cuda: cannot open a handle of %d bytes: those from Share have %d", len(encoded), binary.Size(h))
	}
	open := g.openMapped
	if h.Process == process {
		open = g.openOwn
	}
	p, err := open(h)
	if err != nil {
		return 0, err
	}
	g.openedMu.Lock()
	defer g.openedMu.Unlock()
	g.opened[p] = opening{count: g.opened[p].count + 1, mapped: h.Process != process}
	return p, nil
}

func (g *gpu) openMapped(h handle) (device.Ptr, error) {
	var p uintptr
	err := g.within(func() (err error) {
		p, err = openIPC(h.IPC)
		return err
	})
	return device.Ptr(p), err
}

func (g *gpu) openOwn(h handle) (device.Ptr, error) {
	p := device.Ptr(h.Address)
	a, err := g.allocationAt(p)
	switch {
	case err != nil:
		return 0, err
	case a.memoryType != deviceMemory || a.serial != h.Serial:
		return 0, errors.New("cuda: cannot open a handle whose memory has been freed")
	case a.context == g.context:
		return p, nil
	}
	// Access is never turned off again, since other libraries in the process may have come to rely on it.
	if err := g.call(cuCtxEnablePeerAccess, a.context, 0); err != nil && !is(err, peerAlreadyEnabled) {
		return 0, err
	}
	return p, nil
}

func (g *gpu) Shut(p device.Ptr) error {
	g.openedMu.Lock()
	o := g.opened[p]
	if o.count--; o.count > 0 {
		g.opened[p] = o
	} else {
		delete(g.opened, p)
	}
	g.openedMu.Unlock()

	switch {
	case o.count < 0:
		return fmt.Errorf("cuda: cannot shut %#x: it is not from Open, or is shut already", p)
	case o.mapped:
		return g.call(cuIpcCloseMemHandle, uintptr(p)) // The driver counts too.
	}
	return nil
}
