package kernels

import "fmt"

// maxCallBytes bounds one kernel call, since assembly cannot be preempted.
// It is some tens of microseconds of work.
const maxCallBytes = 512 << 10

// Operand is one input of a reduction.
type Operand struct {
	// Data holds as many values as the destination, at any alignment.
	Data []byte
	// Partial marks Data as a result of [Reduction.Combine], not elements.
	Partial bool
}

// Combine folds one or more operands from the left, and stores a partial
// result in dst.
//
// dst holds whole values. It may be exactly the memory of any operand of the
// same width, and must not overlap one otherwise. An operand of another length
// is a bug in the caller, and panics before anything is written.
func (r *Reduction) Combine(dst []byte, operands []Operand, s *Scratch) {
	if r.isPair(dst, operands) && !r.widens() {
		r.runPair(r.merge, dst, operands)
		return
	}
	count := r.count(dst, r.partialSize, operands)
	acc := s.room(r.partialSize)
	for start, step := 0, len(acc)/r.partialSize; start < count; start += step {
		t := tile{start, min(start+step, count)}
		r.foldTile(t.of(dst, r.partialSize), operands, t, acc)
	}
}

// Finish folds as [Reduction.Combine] does, under the same rules, but stores
// elements in dst: it divides an average by ranks, and rounds once.
//
// Only an average uses ranks, which must then be positive. An integer average
// is exact, truncated toward zero, for up to 65,536 ranks.
func (r *Reduction) Finish(dst []byte, operands []Operand, ranks int, s *Scratch) {
	if r.pair != nil && r.isPair(dst, operands) {
		if len(dst) <= maxCallBytes {
			r.pair(dst, operands[0].Data, operands[1].Data)
		} else {
			r.runPair(r.pair, dst, operands)
		}
		return
	}
	if r.finish == nil {
		r.Combine(dst, operands, s)
		return
	}
	count := r.count(dst, r.elemSize, operands)
	acc := s.room(r.partialSize)
	for start, step := 0, len(acc)/r.partialSize; start < count; start += step {
		t := tile{start, min(start+step, count)}
		partial := acc[:t.count()*r.partialSize]
		r.foldTile(partial, operands, t, acc)
		r.finish(t.of(dst, r.elemSize), partial, ranks)
	}
}

// isPair reports whether the operands are two runs of elements as long as a
// nonempty dst, which one kernel can reduce with no scratch memory.
func (r *Reduction) isPair(dst []byte, operands []Operand) bool {
	if len(operands) != 2 || len(dst) == 0 {
		return false
	}
	a, b := &operands[0], &operands[1]
	return len(a.Data) == len(dst) && len(b.Data) == len(dst) && (!r.widens() || !a.Partial && !b.Partial)
}

// runPair applies k to two operands in calls of bounded length.
func (r *Reduction) runPair(k binaryKernel, dst []byte, operands []Operand) {
	a, b := operands[0].Data, operands[1].Data
	for len(dst) > max(maxCallBytes, r.elemSize) {
		n := max(maxCallBytes/r.elemSize, 1) * r.elemSize
		callPreemptibly(k, dst[:n], a[:n], b[:n])
		dst, a, b = dst[n:], a[n:], b[n:]
	}
	k(dst, a, b)
}

// callPreemptibly exists for its stack check, where the scheduler can stop the
// goroutine. Neither an assembly kernel nor its wrapper has one.
//
//go:noinline
func callPreemptibly(k binaryKernel, dst, a, b []byte) { k(dst, a, b) }

// tile is the range of element indices [start, end).
type tile struct{ start, end int }

func (t tile) count() int { return t.end - t.start }

func (t tile) of(data []byte, size int) []byte { return data[t.start*size : t.end*size] }

// foldTile stores the partial result of one tile in dst. Only the last step
// writes dst, so an operand that shares its memory has been read by then.
func (r *Reduction) foldTile(dst []byte, operands []Operand, t tile, acc []byte) {
	acc = acc[:len(dst)]
	first, rest := operands[0], operands[1:]
	left := t.of(first.Data, r.sizeOf(first))
	switch {
	case len(rest) == 0 && first.Partial && r.widens():
		copy(dst, left)
	case len(rest) == 0:
		r.widen(dst, left)
	case !first.Partial && r.widens():
		r.widen(acc, left)
		left = acc
	}
	for i, o := range rest {
		out := acc
		if i == len(rest)-1 {
			out = dst
		}
		if o.Partial {
			r.merge(out, left, t.of(o.Data, r.partialSize))
		} else {
			r.absorb(out, left, t.of(o.Data, r.elemSize))
		}
		left = out
	}
}

// count returns the number of size-byte values in dst. It checks that every
// operand has as many, because kernels check no bounds.
func (r *Reduction) count(dst []byte, size int, operands []Operand) int {
	count := len(dst) / size
	if len(operands) == 0 || count*size != len(dst) {
		panic(fmt.Sprintf("kernels: cannot reduce %d operands into %d bytes of %d-byte values", len(operands), len(dst), size))
	}
	for i, o := range operands {
		if want := count * r.sizeOf(o); len(o.Data) != want {
			panic(fmt.Sprintf("kernels: operand %d has %d bytes, want %d", i, len(o.Data), want))
		}
	}
	return count
}

func (r *Reduction) sizeOf(o Operand) int {
	if o.Partial {
		return r.partialSize
	}
	return r.elemSize
}
