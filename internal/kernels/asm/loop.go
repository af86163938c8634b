package main

import (
	"fmt"
	"math/bits"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

const (
	vectorBytes = 32
	// unroll makes a turn of the loop at most a cache line, so one prefetch.
	unroll = 2
	// prefetchBytes measured better than half as far, or twice as far.
	prefetchBytes = 2048
)

// Vector registers are assigned here, not by avo, which could pick one that
// only AVX-512 has. An operator turns left and right into left.
var (
	lefts                      = [unroll]VecPhysical{Y0, Y1}
	left                       VecPhysical // the one of lefts that is being worked on
	right, temp1, temp2, temp3 = Y2, Y3, Y4, Y5
	divisor, reciprocal, bias  = Y6, Y7, Y8
)

// loop is a kernel being written.
type loop struct {
	kernel
	unit        int      // the size of the narrowest element
	index       Register // bytes done, in a slice of the narrowest element
	out         Mem
	in          []Mem
	inputs, end Register // a fused kernel's list of addresses
}

// emit writes the kernel: an unrolled loop, then the same step on one vector,
// half a vector and so on. No byte outside the slices is touched and none is
// visited twice, so dst may be a source.
func (k kernel) emit() {
	l := k.begin()
	remaining := Load(Param("dst").Len(), GP64()).(GPVirtual)
	if k.dst.size > 1 {
		SHRQ(U8(bits.TrailingZeros(uint(k.dst.size))), remaining)
	}
	// Subtracting whole turns leaves the low bits, even once it goes below zero.
	turn := unroll * l.lanes()
	SUBQ(U8(turn), remaining)
	JB(LabelRef("tail"))
	Label("turn")
	l.step(turn)
	SUBQ(U8(turn), remaining)
	JAE(LabelRef("turn"))
	Label("tail")
	for count := turn / 2; count > 0; count /= 2 {
		done := fmt.Sprint("under", count)
		TESTB(U8(count), remaining.As8())
		JZ(LabelRef(done))
		l.step(count)
		Label(done)
	}
	VZEROUPPER()
	RET()
}

// begin declares the function and loads its arguments.
func (k kernel) begin() loop {
	names, params := []string{"a", "b"}, "dst, a, b []byte"
	if k.fold != nil {
		names, params = nil, "dst []byte, inputs []uintptr"
	} else if len(k.sources) == 1 {
		names, params = []string{"src"}, "dst, src []byte"
	}
	if k.ranks {
		params += ", ranks int"
	}
	TEXT(k.name+"AVX2", NOSPLIT, "func("+params+")")
	Pragma("noescape")

	l := loop{kernel: k, unit: min(k.dst.size, k.sources[len(k.sources)-1].size), index: GP64()}
	XORQ(l.index, l.index)
	l.out = l.cursor(Load(Param("dst").Base(), GP64()), k.dst)
	for i, name := range names {
		l.in = append(l.in, l.cursor(Load(Param(name).Base(), GP64()), k.sources[i]))
	}
	if k.fold != nil {
		l.inputs, l.end = Load(Param("inputs").Base(), GP64()), Load(Param("inputs").Len(), GP64())
		LEAQ(Mem{Base: l.inputs, Index: l.end, Scale: 8}, l.end)
	}
	if k.setup != nil {
		k.setup(Load(Param("ranks"), GP64()))
	}
	return l
}

func (l loop) lanes() int { return vectorBytes / l.dst.lane }

func (l loop) cursor(base Register, f format) Mem {
	return Mem{Base: base, Index: l.index, Scale: uint8(f.size / l.unit)}
}

// step handles count elements, and moves the cursors past them.
func (l loop) step(count int) {
	if l.fold != nil {
		l.foldInputs(count)
	}
	for _, from := range l.in {
		l.prefetch(from, count)
	}
	l.eachVector(count, func(first, n int) {
		for i, from := range l.in {
			f := l.sources[i]
			f.load(from.Offset(first*f.size), n, []VecPhysical{left, right}[i])
		}
		if l.op != nil {
			l.op()
		}
		l.dst.store(l.out.Offset(first*l.dst.size), n)
	})
	if count > 1 {
		ADDQ(U8(count*l.unit), l.index)
	}
}

// eachVector splits count elements into vectors, each with a left of its own.
func (l loop) eachVector(count int, body func(first, n int)) {
	n := min(count, l.lanes())
	for i := range count / n {
		left = lefts[i]
		body(i*n, n)
	}
}

// foldInputs folds count elements of every input, in order, into lefts.
func (l loop) foldInputs(count int) {
	f, next, again := l.sources[0], GP64(), fmt.Sprint("input", count)
	from := l.cursor(GP64(), f)
	MOVQ(Mem{Base: l.inputs}, from.Base)
	l.prefetch(from, count)
	l.eachVector(count, func(first, n int) { f.load(from.Offset(first*f.size), n, left) })
	LEAQ(Mem{Base: l.inputs, Disp: 8}, next)

	Label(again)
	MOVQ(Mem{Base: next}, from.Base)
	l.prefetch(from, count)
	l.eachVector(count, func(first, n int) {
		f.load(from.Offset(first*f.size), n, right)
		l.fold()
	})
	ADDQ(U8(8), next)
	CMPQ(next, l.end)
	JB(LabelRef(again))
}

// prefetch asks for what a later turn will read. It cannot fault.
func (l loop) prefetch(from Mem, count int) {
	if count > l.lanes() {
		PREFETCHT0(from.Offset(prefetchBytes))
	}
}
