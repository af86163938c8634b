package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// unordered is the comparison that holds if either side is NaN.
const unordered = U8(3)

// swapPairs makes VPERMILPD exchange neighbouring lanes.
const swapPairs = U8(0b0101)

var constants = map[string]Mem{}

// constant returns a read-only vector that repeats words.
func constant(words ...uint64) Mem {
	name := "vector"
	for _, word := range words {
		name += fmt.Sprintf("_%x", word)
	}
	if _, ok := constants[name]; !ok {
		constants[name] = GLOBL(name, RODATA|NOPTR)
		for i := range vectorBytes / 8 {
			DATA(8*i, U64(words[i%len(words)]))
		}
	}
	return constants[name]
}

// repeat returns a constant with value in every lane of size bytes.
func repeat(size int, value uint64) Mem {
	for ; size < 8; size *= 2 {
		value |= value << (8 * size)
	}
	return constant(value)
}

// apply makes an operator of one instruction. avo's emitters come in two shapes.
func apply[I instruction | func(a, b, c Op)](emit I) func() {
	if fixed, ok := any(emit).(func(a, b, c Op)); ok {
		return func() { fixed(right, left, left) }
	}
	return func() { any(emit).(instruction)(right, left, left) }
}

// onTruth applies a bitwise instruction to bytes clamped to 0 or 1.
func onTruth(emit func(a, b, c Op)) func() {
	return func() {
		ones := repeat(1, 1)
		VPMINUB(ones, left, left)
		VPMINUB(ones, right, right)
		emit(right, left, left)
	}
}

// mul8 multiplies the odd and the even bytes as words, since AVX2 has no
// multiplication of bytes.
func mul8() {
	even := repeat(2, 0xff)
	VPSRLW(U8(8), left, temp1)
	VPSRLW(U8(8), right, temp2)
	VPMULLW(temp2, temp1, temp1)
	VPSLLW(U8(8), temp1, temp1)
	VPMULLW(right, left, left)
	VPAND(even, left, left)
	VPOR(temp1, left, left)
}

// mul64 is long multiplication on 32-bit halves; high times high wraps away.
func mul64() {
	VPSRLQ(U8(32), left, temp1)
	VPSRLQ(U8(32), right, temp2)
	VPMULUDQ(right, temp1, temp1)
	VPMULUDQ(left, temp2, temp2)
	VPADDQ(temp2, temp1, temp1)
	VPSLLQ(U8(32), temp1, temp1)
	VPMULUDQ(right, left, left)
	VPADDQ(temp1, left, left)
}

// signedAbove and unsignedAbove set the 64-bit lanes of temp1 where a > b.
func signedAbove(a, b VecPhysical) { VPCMPGTQ(b, a, temp1) }

func unsignedAbove(a, b VecPhysical) {
	sign := constant(1 << 63)
	VPXOR(sign, a, temp1)
	VPXOR(sign, b, temp2)
	signedAbove(temp1, temp2)
}

// min64 and max64 take right in the lanes where it wins.
func min64(above func(a, b VecPhysical)) func() {
	return func() {
		above(left, right)
		VBLENDVPD(temp1, right, left, left)
	}
}

func max64(above func(a, b VecPhysical)) func() {
	return min64(func(a, b VecPhysical) { above(b, a) })
}

// floatOps holds the instructions of one precision.
type floatOps struct {
	add, mul, min, max, compare instruction
	half                        func() Mem
	division
}

var (
	single = floatOps{VADDPS, VMULPS, VMINPS, VMAXPS, VCMPPS, func() Mem { return singles(0.5) }, overSingle}
	double = floatOps{VADDPD, VMULPD, VMINPD, VMAXPD, VCMPPD, func() Mem { return doubles(0.5) }, overDouble}
)

// least runs the instruction both ways round, because on a NaN or two zeros it
// just returns its second operand. Or keeps a NaN, and the sign of -0.
func (f floatOps) least() {
	f.min(left, right, temp1)
	f.min(right, left, left)
	VORPS(temp1, left, left)
}

// greatest uses And to prefer +0. That can lose a NaN, so a mask restores it.
func (f floatOps) greatest() {
	f.compare(unordered, right, left, temp2)
	f.max(left, right, temp1)
	f.max(right, left, left)
	VANDPS(temp1, left, left)
	VORPS(temp2, left, left)
}

// pickHalf is the min or max of the 16-bit float whose infinity is inf. Bit
// patterns order as integers do, but in reverse if both are negative.
func pickHalf(inf uint64, pick, reverse instruction) func() {
	return func() {
		magnitude := repeat(2, 0x7fff)
		VPAND(magnitude, left, temp1)
		VPAND(magnitude, right, temp2)
		VPMAXSW(temp2, temp1, temp1)
		VPCMPGTW(repeat(2, inf), temp1, temp1)
		VPAND(right, left, temp2)
		VPSRAW(U8(15), temp2, temp2)
		reverse(right, left, temp3)
		pick(right, left, left)
		VPBLENDVB(temp2, temp3, left, left)
		VPOR(temp1, left, left) // All ones is a NaN.
	}
}

// mulComplex64 and mulComplex128 round all four products, as pure Go does.
func mulComplex64() {
	VMOVSHDUP(left, temp1)
	VMOVSLDUP(left, left)
	VPERMILPS(U8(0b10_11_00_01), right, temp2)
	VMULPS(temp2, temp1, temp1)
	VMULPS(right, left, left)
	VADDSUBPS(temp1, left, left)
}

func mulComplex128() {
	VPERMILPD(U8(0b1111), left, temp1)
	VMOVDDUP(left, left)
	VPERMILPD(swapPairs, right, temp2)
	VMULPD(temp2, temp1, temp1)
	VMULPD(right, left, left)
	VADDSUBPD(temp1, left, left)
}
