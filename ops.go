package muster

import (
	"github.com/muster/muster/actors"
	"github.com/muster/muster/internal/kernels"
)

// Op is a reduction: one of the constants below.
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
