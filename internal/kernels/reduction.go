package kernels

import "fmt"

// Kernels take whole elements, the same number in each slice, at any
// alignment. dst may be exactly an input of the same width.
type (
	binaryKernel func(dst, a, b []byte)
	unaryKernel  func(dst, src []byte)
	finishKernel func(dst, src []byte, ranks int)
	// A fusedKernel folds two or more inputs, each as long as dst, in one pass.
	fusedKernel func(dst []byte, inputs []uintptr, ranks int)
)

// Reduction is one operator on one element type. It is immutable, so
// goroutines may share it, each with its own [Scratch].
type Reduction struct {
	elemSize    int
	partialSize int

	widen  unaryKernel  // partial = element
	merge  binaryKernel // partial = partial op partial
	absorb binaryKernel // partial = partial op element
	finish finishKernel // element = partial; nil if they are the same

	// These take elements only, skip the scratch tile, and may each be nil.
	pair       binaryKernel // element = element op element, finished
	mean       binaryKernel // pair, for an average over two ranks
	combineAll fusedKernel  // only where a partial is an element
	finishAll  fusedKernel
}

// For returns the reduction of t by op, or an error if the pair has no meaning.
func For(t Type, op Op) (*Reduction, error) {
	switch {
	case t == 0 || t >= typeLimit:
		return nil, fmt.Errorf("cannot reduce: %v is not an element type", t)
	case op == 0 || op >= opLimit:
		return nil, fmt.Errorf("cannot reduce: %v is not an operator", op)
	case builtin[t][op] == nil:
		return nil, fmt.Errorf("%v of %v has no meaning; %v has %s", op, t, t, builtin.operators(t))
	}
	return builtin[t][op], nil
}

// Custom returns a user's reduction over elements of elemSize bytes. f sets
// dst to a op b, element by element, on slices of equal, nonzero length; dst
// may be exactly a or b. The operator need not commute.
//
// An element over 16 KiB makes a [Scratch] allocate room for it, once.
func Custom(elemSize int, f func(dst, a, b []byte)) *Reduction {
	// Elements of no size come in empty slices, which any positive size divides.
	return plain(max(elemSize, 1), f)
}

// PartialSize returns the bytes per element of a partial result.
func (r *Reduction) PartialSize() int { return r.partialSize }

// plain returns a reduction whose partial results are finished elements.
func plain(size int, k binaryKernel) *Reduction {
	return &Reduction{elemSize: size, partialSize: size, widen: copyBytes, merge: k, absorb: k, pair: k}
}

func copyBytes(dst, src []byte) { copy(dst, src) }

func (r *Reduction) widens() bool { return r.partialSize != r.elemSize }
