package main

import (
	"fmt"
	"math/bits"
	"strings"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

const (
	vectorBytes = 32
	unroll      = 4
)

// Vector registers are assigned here, not by avo, which could pick one that
// only AVX-512 has. An operator turns left and right into left.
var left, right, temp1, temp2, divisor = Y0, Y1, Y2, Y3, Y4

// emit writes the kernel: an unrolled loop, a loop of single vectors, then the
// same step on half a vector, a quarter and so on. No byte outside the slices
// is touched and none is visited twice, so dst may be a source.
func (k kernel) emit() {
	names := []string{"a", "b"}
	if len(k.sources) == 1 {
		names = []string{"src"}
	}
	params := "dst, " + strings.Join(names, ", ") + " []byte"
	if k.ranks {
		params += ", ranks int"
	}
	TEXT(k.name+"AVX2", NOSPLIT, "func("+params+")")
	Pragma("noescape")

	index, remaining := GP64(), GP64()
	cursor := func(name string, f format) Mem {
		return Mem{Base: Load(Param(name).Base(), GP64()), Index: index, Scale: uint8(f.size)}
	}
	dst := cursor("dst", k.dst)
	var sources []Mem
	for i, f := range k.sources {
		sources = append(sources, cursor(names[i], f))
	}
	Load(Param("dst").Len(), remaining)
	if k.dst.size > 1 {
		SHRQ(U8(bits.TrailingZeros(uint(k.dst.size))), remaining)
	}
	XORL(index.As32(), index.As32())
	if k.ranks && k.op != nil {
		loadDivisor(k.dst.lane)
	}

	lanes := vectorBytes / k.dst.lane
	for count := unroll * lanes; count > 0; count = min(count/2, lanes) {
		loop, done := fmt.Sprint("by", count), fmt.Sprint("under", count)
		if count < lanes {
			TESTB(U8(count), remaining.As8())
			JZ(LabelRef(done))
			k.step(dst, sources, 0, count)
			ADDQ(U8(count), index)
		} else {
			CMPQ(remaining, U32(count))
			JB(LabelRef(done))
			Label(loop)
			for offset := 0; offset < count; offset += lanes {
				k.step(dst, sources, offset, lanes)
			}
			ADDQ(U32(count), index)
			SUBQ(U32(count), remaining)
			CMPQ(remaining, U32(count))
			JAE(LabelRef(loop))
		}
		Label(done)
	}
	VZEROUPPER()
	RET()
}

// step handles count elements, at most a vector, offset elements past the cursors.
func (k kernel) step(dst Mem, sources []Mem, offset, count int) {
	for i, f := range k.sources {
		f.load(sources[i].Offset(offset*f.size), count, []VecPhysical{left, right}[i])
	}
	if k.op != nil {
		k.op()
	}
	k.dst.store(dst.Offset(offset*k.dst.size), count)
}

func loadDivisor(lane int) {
	ranks, x := Load(Param("ranks"), GP64()), divisor.AsX()
	if lane == 4 {
		VCVTSI2SSQ(ranks, x, x)
		VBROADCASTSS(x, divisor)
	} else {
		VCVTSI2SDQ(ranks, x, x)
		VBROADCASTSD(x, divisor)
	}
}
