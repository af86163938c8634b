package cuda

import (
	"unsafe"

	"github.com/muster/muster/device"
)

func (g *gpu) NewStream() (s device.Stream, err error) {
	err = g.call(cuStreamCreate, uintptr(unsafe.Pointer(&s)), streamNonBlocking)
	return s, err
}

func (g *gpu) FreeStream(s device.Stream) error { return g.call(cuStreamDestroy, uintptr(s)) }

func (g *gpu) Synchronize(s device.Stream) error { return g.call(cuStreamSynchronize, uintptr(s)) }

func (g *gpu) NewEvent() (e device.Event, err error) {
	err = g.call(cuEventCreate, uintptr(unsafe.Pointer(&e)), eventDisableTiming)
	return e, err
}

func (g *gpu) FreeEvent(e device.Event) error { return g.call(cuEventDestroy, uintptr(e)) }

func (g *gpu) Record(e device.Event, s device.Stream) error {
	return g.call(cuEventRecord, uintptr(e), uintptr(s))
}

func (g *gpu) Passed(e device.Event) (passed bool, err error) {
	err = g.within(func() error {
		r := cuEventQuery.try(uintptr(e))
		if passed = r == success; r == notReady {
			return nil
		}
		return cuEventQuery.check(r)
	})
	return passed, err
}
