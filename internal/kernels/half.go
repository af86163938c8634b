package kernels

import "math"

const (
	float32Sign = 0x8000_0000
	float32Inf  = 0x7f80_0000

	halfSign      = 0x8000
	float16Inf    = 0x7c00
	float16Quiet  = 0x0200
	bfloat16Inf   = 0x7f80
	bfloat16Quiet = 0x0040

	// Float32 bit patterns that bound float16's normal range.
	float16MinNormal = (127 - 14) << 23
	float16Overflow  = (127 + 16) << 23

	// float16Rebias is the difference of the exponent biases, in float32's field.
	float16Rebias = (127 - 15) << 23
)

// Float16From rounds f to the nearest IEEE 754 binary16, ties to even.
func Float16From(f float32) uint16 {
	bits := math.Float32bits(f)
	sign, abs := uint16(bits>>16)&halfSign, bits&^float32Sign
	switch {
	case abs > float32Inf:
		return sign | float16Inf | float16Quiet | uint16(abs>>13)&0x3ff
	case abs >= float16Overflow:
		return sign | float16Inf
	case abs >= float16MinNormal:
		return sign | shiftToNearestEven(abs-float16Rebias, 13)
	}
	// Floats just above 0.5 are 2^-24 apart, as subnormal halves are, so the
	// addition does the rounding and leaves the answer in the low bits.
	return sign | uint16(math.Float32bits(math.Float32frombits(abs)+0.5))
}

// Float16To returns the value of the IEEE 754 binary16 h, which is exact.
func Float16To(h uint16) float32 {
	abs := uint32(h &^ halfSign)
	bits := abs<<13 + float16Rebias
	if abs >= float16Inf {
		bits |= float32Inf
	} else if abs < 0x400 {
		bits = math.Float32bits(float32(abs) * 0x1p-24)
	}
	return math.Float32frombits(bits | uint32(h&halfSign)<<16)
}

// BFloat16From rounds f to the nearest bfloat16, ties to even.
func BFloat16From(f float32) uint16 {
	bits := math.Float32bits(f)
	if bits&^float32Sign > float32Inf {
		// Rounding could turn a NaN into an infinity or a zero.
		return uint16(bits>>16) | bfloat16Quiet
	}
	return shiftToNearestEven(bits, 16)
}

// BFloat16To returns the value of the bfloat16 h, which is exact.
func BFloat16To(h uint16) float32 {
	return math.Float32frombits(uint32(h) << 16)
}

// shiftToNearestEven drops the low bits of a float. A carry out of the
// fraction lands in the exponent, where it belongs.
func shiftToNearestEven(bits, dropped uint32) uint16 {
	return uint16((bits + 1<<(dropped-1) - 1 + bits>>dropped&1) >> dropped)
}
