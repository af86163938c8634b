package kernels

// pickHalf returns the min or max kernel of the 16-bit float whose infinity
// is inf. It compares bit patterns, so nothing is converted.
func pickHalf(inf uint16, wantGreater bool) binaryKernel {
	var flip int16
	if wantGreater {
		flip = -1
	}
	// key is lower for the value to keep, and lowest for a NaN.
	key := func(h uint16) int32 {
		k := int32(int16(h) ^ int16(h)>>15&^-halfSign ^ flip)
		if h&^halfSign > inf {
			k = -1 << 16
		}
		return k
	}
	return func(dst, a, b []byte) {
		d, x, y := binaryViews[uint16, uint16](dst, a, b)
		for i := range d {
			keep, other := x[i], y[i]
			if key(other) < key(keep) {
				keep = other
			}
			d[i] = keep
		}
	}
}

// The two formats have loops of their own, because a conversion passed as an
// argument or a method would cost an indirect call for each element.

func widenFloat16(dst, src []byte) {
	d, s := unaryViews[float32, uint16](dst, src)
	for i := range d {
		d[i] = Float16To(s[i])
	}
}

func absorbSumFloat16(dst, a, b []byte) {
	d, x, y := binaryViews[float32, uint16](dst, a, b)
	for i := range d {
		d[i] = x[i] + Float16To(y[i])
	}
}

func absorbProdFloat16(dst, a, b []byte) {
	d, x, y := binaryViews[float32, uint16](dst, a, b)
	for i := range d {
		d[i] = x[i] * Float16To(y[i])
	}
}

func roundFloat16(dst, src []byte, _ int) {
	d, s := unaryViews[uint16, float32](dst, src)
	for i := range d {
		d[i] = Float16From(s[i])
	}
}

func divideFloat16(dst, src []byte, ranks int) {
	d, s := unaryViews[uint16, float32](dst, src)
	for i := range d {
		d[i] = Float16From(s[i] / float32(ranks))
	}
}

func widenBFloat16(dst, src []byte) {
	d, s := unaryViews[float32, uint16](dst, src)
	for i := range d {
		d[i] = BFloat16To(s[i])
	}
}

func absorbSumBFloat16(dst, a, b []byte) {
	d, x, y := binaryViews[float32, uint16](dst, a, b)
	for i := range d {
		d[i] = x[i] + BFloat16To(y[i])
	}
}

func absorbProdBFloat16(dst, a, b []byte) {
	d, x, y := binaryViews[float32, uint16](dst, a, b)
	for i := range d {
		d[i] = x[i] * BFloat16To(y[i])
	}
}

func roundBFloat16(dst, src []byte, _ int) {
	d, s := unaryViews[uint16, float32](dst, src)
	for i := range d {
		d[i] = BFloat16From(s[i])
	}
}

func divideBFloat16(dst, src []byte, ranks int) {
	d, s := unaryViews[uint16, float32](dst, src)
	for i := range d {
		d[i] = BFloat16From(s[i] / float32(ranks))
	}
}
