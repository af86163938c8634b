package muster

import (
	"github.com/muster/muster/actors"
	"github.com/muster/muster/internal/kernels"
)

// Op is a reduction: one of the constants below, or a [Custom] one.
type Op interface{ apply(*actors.Arguments) }

type builtin kernels.Op

func (op builtin) apply(a *actors.Arguments) { a.Reduction = kernels.Op(op) }
func (op builtin) String() string            { return kernels.Op(op).String() }

// Float16 and BFloat16 accumulate in float32, and round once.
const (
	// Sum and Prod wrap on integers. On bool they are "or" and "and".
	Sum  = builtin(kernels.Sum)
	Prod = builtin(kernels.Prod)
	// Min and Max propagate NaN, and order -0 below +0.
	Min = builtin(kernels.Min)
	Max = builtin(kernels.Max)
	// Avg is exact on integers, truncated toward zero.
	Avg = builtin(kernels.Avg)
	// And, Or and Xor apply to integers and bool.
	And = builtin(kernels.And)
	Or  = builtin(kernels.Or)
	Xor = builtin(kernels.Xor)
)

// Custom returns a reduction that f defines. It sets dst[i] to a[i] combined with b[i],
// where dst may be a or b. It must be associative, but need not commute: a always
// comes from lower ranks than b. Ranks compare the name, since they cannot compare f.
//
// f runs while the rank's other calls wait, so it must not block, or call Muster.
// If it panics, the call fails on every rank.
func Custom[T Element](name string, f func(dst, a, b []T)) Op {
	c := &custom{Name: name, Type: typeOf[T]()}
	c.Kernel = kernels.Custom(c.Type.Size(), func(dst, a, b []byte) { f(elementsOf[T](dst), elementsOf[T](a), elementsOf[T](b)) })
	return c
}

type custom actors.Custom

func (c *custom) apply(a *actors.Arguments) { a.Custom = (*actors.Custom)(c) }
