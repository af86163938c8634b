// Package kernels defines element types and reduces buffers of them.
//
// A reduction is a left fold over its operands. [Reduction.Combine] stops at a
// partial result, which may be wider than an element so that nothing is lost
// between steps. [Reduction.Finish] goes on to divide and round, once.
//
//	Type                Op              Partial result
//	float16, bfloat16   sum, prod, avg  float32
//	8 and 16-bit ints   avg             32-bit integer
//	32-bit ints         avg             64-bit integer
//	64-bit ints         avg             128-bit integer, low word first
//	any other pair                      the element type
//
// Integer sums and products wrap. Min and max propagate NaN and order -0 below
// +0. Any nonzero bool is true, and every bool result is 0 or 1.
//
// Each reduction has a pure-Go form. On amd64 with AVX2 and F16C, generated
// assembly replaces it, and folds up to 16 operands in one pass for sums,
// averages, and the min and max of floats. On arm64, NEON assembly replaces
// float arithmetic other than complex products, and min and max of float32 and
// float64; it has run only under emulation. The build tag purego turns both
// off. All forms agree bit for bit, NaN payloads aside.
package kernels

//go:generate go run -C asm . -pkg kernels -out ../avx2_amd64.s -stubs ../avx2_amd64.go
