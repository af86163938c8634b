package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// unordered is the comparison that holds if either side is NaN.
const unordered = U8(3)

var splats = map[uint64]Mem{}

// splat returns a read-only vector that repeats word.
func splat(word uint64) Mem {
	if _, ok := splats[word]; !ok {
		splats[word] = GLOBL(fmt.Sprintf("splat%016x", word), RODATA|NOPTR)
		for offset := 0; offset < vectorBytes; offset += 8 {
			DATA(offset, U64(word))
		}
	}
	return splats[word]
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
		ones := splat(0x0101_0101_0101_0101)
		VPMINUB(ones, left, left)
		VPMINUB(ones, right, right)
		emit(right, left, left)
	}
}

// mul8 multiplies the odd and the even bytes as words, since AVX2 has no
// multiplication of bytes.
func mul8() {
	even := splat(0x00ff_00ff_00ff_00ff)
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
	sign := splat(1 << 63)
	VPXOR(sign, a, temp1)
	VPXOR(sign, b, temp2)
	signedAbove(temp1, temp2)
}

// pick64 takes right in the lanes where a is above b.
func pick64(above func(a, b VecPhysical), a, b VecPhysical) func() {
	return func() {
		above(a, b)
		VBLENDVPD(temp1, right, left, left)
	}
}

func min64(above func(a, b VecPhysical)) func() { return pick64(above, left, right) }
func max64(above func(a, b VecPhysical)) func() { return pick64(above, right, left) }

// floatOps holds the instructions of one precision.
type floatOps struct{ add, mul, div, min, max, compare instruction }

var (
	single = floatOps{VADDPS, VMULPS, VDIVPS, VMINPS, VMAXPS, VCMPPS}
	double = floatOps{VADDPD, VMULPD, VDIVPD, VMINPD, VMAXPD, VCMPPD}
)

func (f floatOps) divide() { f.div(divisor, left, left) }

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
