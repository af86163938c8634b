package kernels

func andBits(dst, a, b []byte) { eachWord(dst, a, b, func(x, y uint64) uint64 { return x & y }) }
func orBits(dst, a, b []byte)  { eachWord(dst, a, b, func(x, y uint64) uint64 { return x | y }) }
func xorBits(dst, a, b []byte) { eachWord(dst, a, b, func(x, y uint64) uint64 { return x ^ y }) }

func andBool(dst, a, b []byte) {
	eachWord(dst, a, b, func(x, y uint64) uint64 { return truth(x) & truth(y) })
}

func orBool(dst, a, b []byte) {
	eachWord(dst, a, b, func(x, y uint64) uint64 { return truth(x | y) })
}

func xorBool(dst, a, b []byte) {
	eachWord(dst, a, b, func(x, y uint64) uint64 { return truth(x) ^ truth(y) })
}

// truth turns each nonzero byte of w into 1.
func truth(w uint64) uint64 {
	const ones = 0x0101_0101_0101_0101
	const low7 = 0x7f * ones
	return ((w&low7 + low7) | w) >> 7 & ones
}

// eachWord applies f, which must treat bytes independently, to eight at a time.
func eachWord(dst, a, b []byte, f func(x, y uint64) uint64) {
	d, x, y := binaryViews[uint64, uint64](dst, a, b)
	for i := range d {
		d[i] = f(x[i], y[i])
	}
	for i := 8 * len(d); i < len(dst); i++ {
		dst[i] = byte(f(uint64(a[i]), uint64(b[i])))
	}
}
