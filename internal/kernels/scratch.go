package kernels

import "unsafe"

const (
	// tileBytes lets a running result stay in the L1 cache while operands
	// stream past it.
	tileBytes = 16 << 10
	cacheLine = 64
	// maxFused bounds the operands read in one pass, each a stream to prefetch.
	maxFused = 16
)

// Scratch is working memory for one call at a time. The zero value is ready.
// It escapes to the heap, so keep one and reuse it.
type Scratch struct {
	tile [tileBytes + cacheLine]byte
	// oversize stands in for tile when one custom element does not fit there.
	oversize []byte
	// inputs holds addresses for a fusedKernel. Given the operands themselves, an
	// indirect call would move the caller's list of them to the heap.
	inputs [maxFused]uintptr
}

// room returns space for at least one value of size bytes.
func (s *Scratch) room(size int) []byte {
	if size > tileBytes {
		if len(s.oversize) < size {
			s.oversize = make([]byte, size)
		}
		return s.oversize[:size]
	}
	// Starting on a cache line keeps vectors from straddling two.
	skip := -uintptr(unsafe.Pointer(&s.tile)) % cacheLine
	return s.tile[skip:][:tileBytes]
}
