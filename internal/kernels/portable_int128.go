package kernels

import "math/bits"

// int128 is the two's complement sum behind an average of 64-bit integers.
// Such a sum needs at most 80 bits, so its top bit is a sign for uint64 too.
type int128 struct{ low, high uint64 }

func extend[E int64 | uint64](e E) int128 {
	// The second shift leaves the sign of an int64, and nothing of a uint64.
	return int128{uint64(e), uint64(e >> 63 >> 1)}
}

func (x int128) plus(y int128) int128 {
	low, carry := bits.Add64(x.low, y.low, 0)
	return int128{low, x.high + y.high + carry}
}

// over returns the low word of x/n, truncated toward zero.
func (x int128) over(n uint64) uint64 {
	// With s all ones, (v^s)-s negates v; with s zero it changes nothing.
	s := uint64(int64(x.high) >> 63)
	abs := int128{x.low ^ s, x.high ^ s}.plus(int128{low: s & 1})
	if abs.high >= n {
		// No true average gets here, but Div64 would panic on a corrupt sum.
		abs.high %= n
	}
	quotient, _ := bits.Div64(abs.high, abs.low, n)
	return (quotient ^ s) - s
}

func widen128[E int64 | uint64](dst, src []byte) {
	d, s := unaryViews[int128, E](dst, src)
	for i := range d {
		d[i] = extend(s[i])
	}
}

func sum128(dst, a, b []byte) {
	d, x, y := binaryViews[int128, int128](dst, a, b)
	for i := range d {
		d[i] = x[i].plus(y[i])
	}
}

func absorb128[E int64 | uint64](dst, a, b []byte) {
	d, x, y := binaryViews[int128, E](dst, a, b)
	for i := range d {
		d[i] = x[i].plus(extend(y[i]))
	}
}

func divide128[E int64 | uint64](dst, src []byte, ranks int) {
	d, s := unaryViews[E, int128](dst, src)
	for i := range d {
		d[i] = E(s[i].over(uint64(ranks)))
	}
}
