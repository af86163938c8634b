// Package pool recycles objects and buffers on one executor, with no locking.
package pool

import "math/bits"

// Of is a free list. The zero value is empty.
type Of[T any] struct{ free []*T }

// Get returns an object as it was put back, or a new one.
func (p *Of[T]) Get() *T {
	n := len(p.free) - 1
	if n < 0 {
		return new(T)
	}
	item := p.free[n]
	p.free = p.free[:n]
	return item
}

// Put takes an object back.
func (p *Of[T]) Put(item *T) { p.free = append(p.free, item) }

// maxIdle bounds the memory that a burst can leave behind in one Bytes.
const maxIdle = 16 << 20

// Bytes recycles buffers by powers of two. The last one in is the first out,
// since it is the likeliest to be in the cache. The zero value is empty.
type Bytes struct {
	free [bits.UintSize][][]byte
	idle int
}

func class(size int) int { return bits.Len(uint(max(size, 64) - 1)) }

// Get returns size bytes, with any content.
func (p *Bytes) Get(size int) []byte {
	c := class(size)
	n := len(p.free[c]) - 1
	if n < 0 {
		return make([]byte, size, 1<<c)
	}
	b := p.free[c][n]
	p.free[c][n] = nil
	p.free[c] = p.free[c][:n]
	p.idle -= cap(b)
	return b[:size]
}

// Put takes back a buffer that Get gave.
func (p *Bytes) Put(b []byte) {
	if p.idle+cap(b) <= maxIdle {
		c := class(cap(b))
		p.free[c] = append(p.free[c], b)
		p.idle += cap(b)
	}
}
