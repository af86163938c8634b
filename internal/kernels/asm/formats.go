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

// extended is a format that one instruction loads into wider lanes.
func extended(size, lane int, convert instruction) format {
	return format{size: size, lane: lane, expand: func(from Op, into VecPhysical) { convert(from, into) }}
}

var float16 = format{
	size: 2, lane: 4,
	expand: func(from Op, into VecPhysical) { VCVTPH2PS(from, into) },
	pack: func() {
		const nearestEven = 0
		VCVTPS2PH(U8(nearestEven), left, left.AsX())
	},
}

var bfloat16 = format{
	size: 2, lane: 4,
	expand: func(from Op, into VecPhysical) {
		VPMOVZXWD(from, into)
		VPSLLD(U8(16), into, into)
	},
	pack: func() {
		// Add just under half a unit, and one more if the kept part is odd.
		VPSRLD(U8(16), left, temp1)
		VPAND(splat(0x0000_0001_0000_0001), temp1, temp1)
		VPADDD(splat(0x0000_7fff_0000_7fff), temp1, temp1)
		// Rounding could carry a NaN away, so its lane is set to all ones.
		VCMPPS(unordered, left, left, temp2)
		VPADDD(temp1, left, left)
		VPOR(temp2, left, left)
		VPSRLD(U8(16), left, left)
		VEXTRACTI128(U8(1), left, temp1.AsX())
		VPACKUSDW(temp1.AsX(), left.AsX(), left.AsX())
	},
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
