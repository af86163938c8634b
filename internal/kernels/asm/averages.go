package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// division turns a sum in left into an average. AVX2 cannot divide integers, so
// they go through floats, in ways that are exact for up to 65,536 ranks.
type division struct {
	setup  func(ranks Register) // runs once, to fill the registers that divide reads
	divide func()
}

var (
	overSingle = division{singleDivisor, func() { VDIVPS(divisor, left, left) }}
	overDouble = division{doubleDivisor, func() { VDIVPD(divisor, left, left) }}
	over8      = division{singleDivisor, divide8}
	overUint16 = division{setup16, divideUint16}
	overInt16  = division{setup16, divideInt16}
	over32     = division{setupWide, divide32}
	over64     = division{setupWide, divide64}
)

func singles(value float32) Mem { return repeat(4, uint64(math.Float32bits(value))) }
func doubles(value float64) Mem { return constant(math.Float64bits(value)) }

func singleDivisor(ranks Register) {
	VCVTSI2SSQ(ranks, divisor.AsX(), divisor.AsX())
	VBROADCASTSS(divisor.AsX(), divisor)
}

func doubleDivisor(ranks Register) {
	VCVTSI2SDQ(ranks, divisor.AsX(), divisor.AsX())
	VBROADCASTSD(divisor.AsX(), divisor)
}

// divide8 relies on sums under 2^24. They are exact in float32, and rounding
// moves their quotient by less than 1/ranks, so never up to an integer.
func divide8() {
	VCVTDQ2PS(left, left)
	VDIVPS(divisor, left, left)
	VCVTTPS2DQ(left, left)
}

func setup16(ranks Register) {
	singleDivisor(ranks)
	VMOVUPS(singles(2), reciprocal)
	VDIVPS(divisor, reciprocal, reciprocal)
	VCVTPS2DQ(divisor, divisor)
}

// divideUint16 estimates from half the sum, rounded up, since conversion is
// signed. The estimate is right or one too high, which the remainder shows.
func divideUint16() {
	VPSRLD(U8(1), left, temp1)
	VPSUBD(temp1, left, temp1)
	VCVTDQ2PS(temp1, temp1)
	VMULPS(reciprocal, temp1, temp1)
	VCVTPS2DQ(temp1, temp1)
	VPMULLD(divisor, temp1, temp2)
	VPSUBD(temp2, left, left)
	VPSRAD(U8(31), left, left)
	VPADDD(temp1, left, left)
}

func divideInt16() {
	VMOVDQA(left, temp3)
	VPABSD(left, left)
	divideUint16()
	VPSIGND(temp3, left, left)
}

// magic plus a number under 2^51 is a float64 whose low bits are that number,
// rounded. It stands in for the 64-bit conversions that AVX2 lacks.
const magic = 3 << 51

func toDouble() {
	VPADDQ(doubles(magic), left, left)
	VSUBPD(doubles(magic), left, left)
}

func setupWide(ranks Register) {
	doubleDivisor(ranks)
	VMOVUPD(doubles(1), reciprocal)
	VSUBPD(reciprocal, divisor, bias)
	VMULPD(doubles(0.5), bias, bias)
	VDIVPD(divisor, reciprocal, reciprocal)
}

// truncate leaves magic plus left/ranks, rounded down where sign is positive
// and up elsewhere. Moving left by (ranks-1)/2 makes that the nearest integer,
// with 1/(2*ranks) to spare: more than the reciprocal's error under 2^50.
func truncate(sign VecPhysical) {
	VANDPD(constant(1<<63), sign, temp1)
	VORPD(bias, temp1, temp1)
	VSUBPD(temp1, left, left)
	VMULPD(reciprocal, left, left)
	VADDPD(doubles(magic), left, left)
}

func divide32() {
	toDouble()
	truncate(left)
}

// divide64 is long division of a split sum, with the result in the low word.
// The high digit need only be close, as the low one makes up for it.
func divide64() {
	high, digit, whole := right, temp2, temp3
	toDouble()
	VPERMILPD(swapPairs, left, high)
	VMULPD(doubles(1<<32), high, high)
	VADDPD(high, left, whole) // Inexact, but only its sign is used.

	VMULPD(reciprocal, high, digit)
	VADDPD(doubles(magic<<32), digit, digit)
	VSUBPD(doubles(magic<<32), digit, temp1)
	VMULPD(divisor, temp1, temp1)
	VSUBPD(temp1, high, high)
	VADDPD(high, left, left)

	truncate(whole)
	VPSUBQ(doubles(magic), left, left)
	VPSLLQ(U8(32), digit, digit)
	VPADDQ(digit, left, left)
}

// meanInteger averages two integers of size bytes without widening them: the
// bits they share, plus half of the others.
func meanInteger(size int, signed bool, add instruction) func() {
	return func() {
		top := 8*size - 1
		VPXOR(right, left, temp1)
		VPAND(right, left, left)
		VPSRLQ(U8(1), temp1, temp2)
		VPAND(repeat(size, 1<<top-1), temp2, temp2)
		add(temp2, left, left)
		if !signed {
			return
		}
		VPAND(repeat(size, 1<<top), temp1, temp2)
		VPXOR(temp2, left, left)
		// That rounded down, so a negative half goes back up.
		VPSRLQ(U8(top), left, temp2)
		VPAND(repeat(size, 1), temp1, temp1)
		VPAND(temp1, temp2, temp2)
		add(temp2, left, left)
	}
}

// mean multiplies by a half, which gives the bits of dividing by two.
func (f floatOps) mean() {
	f.add(right, left, left)
	f.mul(f.half(), left, left)
}
