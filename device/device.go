// Package device is what Muster needs of an accelerator. Package cuda implements it
// for NVIDIA GPUs, and [NewHost] in ordinary memory, for tests. It knows nothing of ranks.
package device

import (
	"errors"
	"unsafe"

	"github.com/muster/muster/internal/kernels"
)

type (
	// Ptr is an address in a device's memory. Addresses are unique in a process, and the host cannot follow them.
	Ptr uintptr
	// Stream is a queue of work that runs in order. For CUDA it is a CUstream, and zero is the default one.
	Stream uintptr
	// Event marks a place in a stream.
	Event uintptr
)

var (
	// ErrOutOfMemory matches an allocation that does not fit. The device is still usable.
	ErrOutOfMemory = errors.New("out of memory")
	// ErrFailed matches a fault that the device does not recover from. Nothing more runs on it.
	ErrFailed = errors.New("the device has failed")
)

// Info describes a device.
type Info struct {
	// Kind is "cuda" or "host", and ID is the same in every process that opens the device.
	Kind, Name, ID string
	Memory         int
	// Domain is equal for processes that can open what each other share, and empty if this one cannot.
	Domain string
	// Peers has the IDs of the other devices whose memory this one can read.
	Peers []string
	// Island, if known, is equal for the devices of a host that its fastest links join.
	Island string
}

// Device is one accelerator. Any goroutine may call any method.
//
// A method that takes a Stream only queues its work, so the memory involved must be left
// alone until a later event has passed. Work on different streams runs in any order.
type Device interface {
	Info() Info

	// Alloc returns memory that is not cleared, and that Share can be used on. Size is positive.
	Alloc(size int) (Ptr, error)
	Free(Ptr) error
	// Owns reports whether p lies in this device's memory, whoever allocated it. It is
	// an error if p does, and the size bytes from there run past the end of its allocation.
	Owns(p Ptr, size int) (bool, error)
	// AllocPinned returns host memory that copies can use without waiting.
	AllocPinned(size int) ([]byte, error)
	FreePinned([]byte) error

	// NewStream returns a stream that waits for no other, not even the default one.
	NewStream() (Stream, error)
	FreeStream(Stream) error
	// Synchronize waits for all that is queued on a stream.
	Synchronize(Stream) error
	NewEvent() (Event, error)
	FreeEvent(Event) error
	// Record moves an event to the end of a stream, and Passed reports whether the stream has got there.
	Record(Event, Stream) error
	Passed(Event) (bool, error)

	// Upload and Download are asynchronous for pinned memory. With any other they return only when they are done.
	Upload(s Stream, dst Ptr, src []byte) error
	Download(s Stream, dst []byte, src Ptr) error
	// Copy also takes memory of this process's other devices, and memory from Open.
	Copy(s Stream, dst, src Ptr, size int) error
	Clear(s Stream, dst Ptr, size int) error
	Fold(s Stream, f Fold) error

	// Share returns a handle on one whole allocation, of at most 128 bytes. Open takes that in
	// any process of the same Domain, the owner's included, on this device or one that has it as a peer.
	Share(Ptr) ([]byte, error)
	Open(handle []byte) (Ptr, error)
	// Shut undoes Open. It comes before the owner's Free.
	Shut(Ptr) error

	// Close lets go of the device. All else must have been freed.
	Close() error
}

// Fold is a reduction of one or more operands from the left, whose bits are those of the host's kernels.
// Dst may be exactly an operand of the same width. All addresses are aligned to their element, as Go aligns it.
type Fold struct {
	Type     kernels.Type
	Op       kernels.Op
	Count    int
	Dst      Ptr
	Operands []Operand
	// Partial has Dst take a partial result, which may be wider than an element.
	// Otherwise an average is divided by Ranks, and the result is rounded.
	Partial bool
	Ranks   int
}

// Operand is one input of a Fold: elements, or a partial result.
type Operand struct {
	Data    Ptr
	Partial bool
}

// PtrOf returns where a slice starts.
func PtrOf[T any](s []T) Ptr { return Ptr(unsafe.Pointer(unsafe.SliceData(s))) }
