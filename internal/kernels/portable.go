package kernels

import "unsafe"

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	float  interface{ float32 | float64 }
	number interface{ integer | float }
)

// view reads b as values of T. It leaves unaligned access to the processor,
// which amd64 and arm64 allow.
func view[T any](b []byte) []T {
	var zero T
	count := uintptr(len(b)) / unsafe.Sizeof(zero)
	if count == 0 {
		// A *T here would reach past b, which the race detector rejects.
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), count)
}

// unaryViews and binaryViews give their results one length, which lets the
// compiler drop the bounds checks from a loop over them.
func unaryViews[D, S any](dst, src []byte) ([]D, []S) {
	d := view[D](dst)
	return d, view[S](src)[:len(d)]
}

func binaryViews[D, B any](dst, a, b []byte) ([]D, []D, []B) {
	d := view[D](dst)
	return d, view[D](a)[:len(d)], view[B](b)[:len(d)]
}

// sum adds values of E to values of P, which is at least as wide.
func sum[P, E number](dst, a, b []byte) {
	d, x, y := binaryViews[P, E](dst, a, b)
	for i := range d {
		d[i] = x[i] + P(y[i])
	}
}

func prod[T number](dst, a, b []byte) {
	d, x, y := binaryViews[T, T](dst, a, b)
	for i := range d {
		d[i] = x[i] * y[i]
	}
}

// prodComplex rounds each of the four products to F. The conversions forbid
// fused multiply-adds, which would give other bits on arm64.
func prodComplex[F float](dst, a, b []byte) {
	d, x, y := binaryViews[[2]F, [2]F](dst, a, b)
	for i := range d {
		xr, xi, yr, yi := x[i][0], x[i][1], y[i][0], y[i][1]
		d[i][0], d[i][1] = F(xr*yr)-F(xi*yi), F(xr*yi)+F(xi*yr)
	}
}

func least[T number](dst, a, b []byte) {
	d, x, y := binaryViews[T, T](dst, a, b)
	for i := range d {
		d[i] = min(x[i], y[i])
	}
}

func greatest[T number](dst, a, b []byte) {
	d, x, y := binaryViews[T, T](dst, a, b)
	for i := range d {
		d[i] = max(x[i], y[i])
	}
}

func widen[P, E integer](dst, src []byte) {
	d, s := unaryViews[P, E](dst, src)
	for i := range d {
		d[i] = P(s[i])
	}
}

func divide[E, P number](dst, src []byte, ranks int) {
	d, s := unaryViews[E, P](dst, src)
	for i := range d {
		d[i] = E(s[i] / P(ranks))
	}
}
