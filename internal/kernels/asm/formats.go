package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// format says how elements in memory become lanes of a register, and back.
type format struct {
	size, lane int                             // bytes in memory and in a register
	expand     func(from Op, into VecPhysical) // nil if size equals lane
	pack       func()                          // gathers left's lanes into its low bytes
}

func plain(size int) format { return format{size: size, lane: size} }

var float16 = format{
	size: 2, lane: 4,
	expand: func(from Op, into VecPhysical) { VCVTPH2PS(from, into) },
	pack: func() {
		const nearestEven = 0
		VCVTPS2PH(U8(nearestEven), left, left.AsX())
	},
}

// bfloat16 must store only what was computed from bfloat16s. The low half of
// such a NaN is zero, so rounding leaves it a NaN.
var bfloat16 = format{
	size: 2, lane: 4,
	expand: func(from Op, into VecPhysical) {
		if IsMem(from) {
			VBROADCASTI128(from, into)
		}
		VPSHUFB(constant(0x0302_8080_0100_8080, 0x0706_8080_0504_8080, 0x0b0a_8080_0908_8080, 0x0f0e_8080_0d0c_8080), into, into)
	},
	pack: func() {
		// Add just under half a unit, and one more if the kept part is odd.
		VPSRLD(U8(16), left, temp1)
		VPAND(repeat(4, 1), temp1, temp1)
		VPADDD(repeat(4, 0x7fff), left, left)
		VPADDD(temp1, left, left)
		gather(2, 4, 2)
	},
}

// anyBFloat16 stores any float32. Rounding could carry its NaN away.
var anyBFloat16 = format{
	size: 2, lane: 4,
	pack: func() {
		VCMPPS(unordered, left, left, temp1)
		VBLENDVPS(temp1, repeat(4, 0x7fc0_0000), left, left)
		bfloat16.pack()
	},
}

// extended is an integer that one instruction loads into wider lanes.
func extended(size, lane int, convert instruction) format {
	return format{
		size: size, lane: lane,
		expand: func(from Op, into VecPhysical) { convert(from, into) },
		pack:   func() { gather(size, lane, 0) },
	}
}

// gather packs size bytes from offset in each of left's lanes.
func gather(size, lane, offset int) {
	const half = vectorBytes / 2
	kept := half / lane * size
	if size < 8 {
		var order uint64
		for i := range kept {
			order |= uint64(i/size*lane+offset+i%size) << (8 * i)
		}
		VPSHUFB(constant(order), left, left)
	}
	if kept == 8 {
		VPERMQ(U8(0b10_00), left, left)
	} else {
		VEXTRACTI128(U8(1), left, temp1.AsX())
		VPUNPCKLDQ(temp1.AsX(), left.AsX(), left.AsX())
	}
}

// A sum of 64-bit integers is held as two words that stand for low + high<<32,
// of which high is signed. They have room to be added without carries.
var (
	splitUint64 = extended(8, 16, VPMOVZXDQ)
	splitInt64  = extended(8, 16, func(ops ...Op) {
		VPMOVSXDQ(ops...)
		VPAND(constant(1<<32-1, 1<<64-1), ops[1], ops[1])
	})
	// splitInt128 reads 96 bits, of which a sum needs 81.
	splitInt128 = format{
		size: 16, lane: 16,
		expand: func(from Op, into VecPhysical) {
			if IsMem(from) {
				VMOVDQU(from, into)
			}
			VPSHUFB(constant(0x8080_8080_0302_0100, 0x0b0a_0908_0706_0504), into, into)
		},
		pack: func() {
			VPSRLQ(U8(32), left, temp1)
			VPSLLDQ(U8(8), temp1, temp1)
			VPADDQ(temp1, left, left)
			VPSRAD(U8(31), left, temp1)
			VPSHUFD(U8(0b11_10_00), left, left)
			VPBLENDD(U8(0b1000_1000), temp1, left, left)
		},
	}
)

// partial returns the format of f's partial results.
func (f format) partial() format {
	if f.lane == splitInt128.lane {
		return splitInt128
	}
	return plain(f.lane)
}

// load reads exactly count elements.
func (f format) load(from Mem, count int, into VecPhysical) {
	if f.expand != nil && count*f.lane == vectorBytes {
		f.expand(from, into)
		return
	}
	x := into.AsX()
	switch count * f.size {
	case 32:
		VMOVDQU(from, into)
	case 16:
		VMOVDQU(from, x)
	case 8:
		VMOVQ(from, x)
	case 4:
		VMOVD(from, x)
	case 2:
		VPBROADCASTW(from, x)
	case 1:
		VPBROADCASTB(from, x)
	}
	if f.expand != nil {
		f.expand(x, into)
	}
}

// store writes exactly count elements from left.
func (f format) store(to Mem, count int) {
	if f.pack != nil {
		f.pack()
	}
	x := left.AsX()
	switch count * f.size {
	case 32:
		VMOVDQU(left, to)
	case 16:
		VMOVDQU(x, to)
	case 8:
		VMOVQ(x, to)
	case 4:
		VMOVD(x, to)
	case 2:
		VPEXTRW(U8(0), x, to)
	case 1:
		VPEXTRB(U8(0), x, to)
	}
}
