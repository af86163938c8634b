package kernels

import (
	"fmt"
	"runtime"
	"unsafe"
)

// maxCallBytes bounds one kernel call, since assembly cannot be preempted.
// It is some tens of microseconds of work.
const maxCallBytes = 512 << 10

// maxFusedBytes keeps a fused call from reading more than a call on a pair.
const maxFusedBytes = 2 * maxCallBytes / maxFused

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
	switch {
	case !r.widens() && r.isPair(dst, operands):
		r.runPair(r.merge, dst, operands[0].Data, operands[1].Data)
	case r.combineAll != nil && r.listInputs(dst, operands, s):
		r.combineAll.run(dst, operands, 0, s)
	default:
		r.inTiles(nil, dst, r.partialSize, operands, 0, s)
	}
}

// Finish folds as [Reduction.Combine] does, under the same rules, but stores
// elements in dst: it divides an average by ranks, and rounds once.
//
// Only an average uses ranks, which must then be positive. An integer average
// is exact, truncated toward zero, for up to 65,536 ranks.
func (r *Reduction) Finish(dst []byte, operands []Operand, ranks int, s *Scratch) {
	pair := r.pair
	if ranks == 2 && r.mean != nil {
		pair = r.mean
	}
	switch {
	case pair != nil && r.isPair(dst, operands):
		if a, b := operands[0].Data, operands[1].Data; len(dst) <= maxCallBytes {
			pair(dst, a, b)
		} else {
			r.runPair(pair, dst, a, b)
		}
	case r.finishAll != nil && r.listInputs(dst, operands, s):
		r.finishAll.run(dst, operands, ranks, s)
	default:
		r.inTiles(r.finish, dst, r.elemSize, operands, ranks, s)
	}
}

// isPair reports whether the operands are two runs of elements as long as a
// nonempty dst, which one kernel can reduce with no scratch memory.
func (r *Reduction) isPair(dst []byte, operands []Operand) bool {
	return len(operands) == 2 && len(dst) > 0 && r.matches(&operands[0], dst) && r.matches(&operands[1], dst)
}

// listInputs puts the operands' addresses in s, and reports whether a fused
// kernel can take them.
func (r *Reduction) listInputs(dst []byte, operands []Operand, s *Scratch) bool {
	// Only built-in types are fused, and their sizes are powers of two.
	if len(operands) < 2 || len(operands) > maxFused || len(dst)&(r.elemSize-1) != 0 {
		return false
	}
	for i := range operands {
		o := &operands[i]
		if !r.matches(o, dst) {
			return false
		}
		// The data cannot move: it escapes to other kernels, so it is on no stack.
		s.inputs[i] = uintptr(unsafe.Pointer(unsafe.SliceData(o.Data)))
	}
	return true
}

// run applies k to the operands listed in s, in calls of bounded length.
func (k fusedKernel) run(dst []byte, operands []Operand, ranks int, s *Scratch) {
	inputs := s.inputs[:len(operands)]
	for ; len(dst) > maxFusedBytes; dst = dst[maxFusedBytes:] {
		k.callPreemptibly(dst[:maxFusedBytes], inputs, ranks)
		for i := range inputs {
			inputs[i] += maxFusedBytes
		}
	}
	k(dst, inputs, ranks)
	runtime.KeepAlive(operands)
}

// matches reports whether o is a run of elements as long as dst.
func (r *Reduction) matches(o *Operand, dst []byte) bool {
	return len(o.Data) == len(dst) && (!o.Partial || !r.widens())
}

// inTiles reduces any operands into values of size bytes, through a running
// result in s. With no finish, it stores that result as it is.
func (r *Reduction) inTiles(finish finishKernel, dst []byte, size int, operands []Operand, ranks int, s *Scratch) {
	count, acc := r.count(dst, size, operands), s.room(r.partialSize)
	step := count
	if count*r.partialSize > len(acc) {
		step = len(acc) / r.partialSize
	}
	for start := 0; start < count; start += step {
		t := tile{start, min(start+step, count)}
		if finish == nil {
			r.foldTile(t.of(dst, size), operands, t, acc)
			continue
		}
		partial := acc[:t.count()*r.partialSize]
		r.foldTile(partial, operands, t, acc)
		finish(t.of(dst, size), partial, ranks)
	}
}

// runPair applies k to two operands in calls of bounded length.
func (r *Reduction) runPair(k binaryKernel, dst, a, b []byte) {
	for len(dst) > max(maxCallBytes, r.elemSize) {
		n := max(maxCallBytes/r.elemSize, 1) * r.elemSize
		k.callPreemptibly(dst[:n], a[:n], b[:n])
		dst, a, b = dst[n:], a[n:], b[n:]
	}
	k(dst, a, b)
}

// callPreemptibly exists for its stack check, where the scheduler can stop the
// goroutine. Neither an assembly kernel nor its wrapper has one.
//
//go:noinline
func (k binaryKernel) callPreemptibly(dst, a, b []byte) { k(dst, a, b) }

//go:noinline
func (k fusedKernel) callPreemptibly(dst []byte, inputs []uintptr, ranks int) { k(dst, inputs, ranks) }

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
