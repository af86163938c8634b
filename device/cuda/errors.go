package cuda

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/device"
)

// ErrNoDriver matches the error of [Count] and [Open] on a machine that has no driver.
var ErrNoDriver = errors.New("no NVIDIA driver")

var errClosed = errors.New("cuda: the device is closed")

// driverError is what a function of the driver returned instead of success.
type driverError struct {
	function string
	result   result
}

func (e *driverError) Error() string {
	text := fmt.Sprintf("%s: %s (%s, %d)", e.function, e.text(cuGetErrorString), e.text(cuGetErrorName), e.result)
	if errors.Is(e, device.ErrFailed) {
		return fmt.Sprintf("cuda: %v, and this process must restart to use it: %s", device.ErrFailed, text)
	}
	return "cuda: " + text
}

func (e *driverError) Unwrap() error {
	switch {
	case e.result == outOfMemory:
		return device.ErrOutOfMemory
	case slices.Contains(sticky, e.result):
		return device.ErrFailed
	}
	return nil
}

func (e *driverError) text(lookUp *function) string {
	var text *byte
	if lookUp.try(uintptr(e.result), uintptr(unsafe.Pointer(&text))) != success {
		return "unknown"
	}
	return unix.BytePtrToString(text)
}

func is(err error, r result) bool {
	e, ok := errors.AsType[*driverError](err)
	return ok && e.result == r
}
