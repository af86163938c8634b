// Command asm generates the AVX2 kernels. Run it with go generate in the
// parent directory. It is a module of its own to keep avo out of users' builds.
package main

import (
	"slices"

	. "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// kernel is one loop: dst = op(sources...). The formats convert on the way in
// and out, so op sees lanes of one width.
type kernel struct {
	name    string
	op      func() // nil only converts
	dst     format
	sources []format
	ranks   bool // takes a last argument, ranks
	setup   func(ranks reg.Register)
	// fold makes a fused kernel: op sees the fold of a list of inputs, all in the
	// format of the one source.
	fold func()
}

func binary(name string, op func(), f format) kernel {
	return kernel{name: name, op: op, dst: f, sources: []format{f, f}}
}

func widen(name string, f format) kernel {
	return kernel{name: "widen" + name, dst: f.partial(), sources: []format{f}}
}

func absorb(name string, op func(), f format) kernel {
	return kernel{name: "absorb" + name, op: op, dst: f.partial(), sources: []format{f.partial(), f}}
}

func finish(name string, d division, f format) kernel {
	return kernel{name: name, op: d.divide, setup: d.setup, dst: f, sources: []format{f.partial()}, ranks: true}
}

func fused(name string, fold func(), d division, f format) kernel {
	k := finish(name, d, f)
	k.fold, k.sources = fold, []format{f}
	return k
}

func logicKernels() []kernel {
	return []kernel{
		binary("andBits", apply(VPAND), plain(1)),
		binary("orBits", apply(VPOR), plain(1)),
		binary("xorBits", apply(VPXOR), plain(1)),
		binary("andBool", onTruth(VPAND), plain(1)),
		binary("orBool", onTruth(VPOR), plain(1)),
		binary("xorBool", onTruth(VPXOR), plain(1)),
	}
}

func integerKernels() (list []kernel) {
	for _, t := range []struct {
		bits                         string
		size                         int
		add                          instruction
		prod, minS, maxS, minU, maxU func()
	}{
		{"8", 1, VPADDB, mul8, apply(VPMINSB), apply(VPMAXSB), apply(VPMINUB), apply(VPMAXUB)},
		{"16", 2, VPADDW, apply(VPMULLW), apply(VPMINSW), apply(VPMAXSW), apply(VPMINUW), apply(VPMAXUW)},
		{"32", 4, VPADDD, apply(VPMULLD), apply(VPMINSD), apply(VPMAXSD), apply(VPMINUD), apply(VPMAXUD)},
		{"64", 8, VPADDQ, mul64, min64(signedAbove), max64(signedAbove), min64(unsignedAbove), max64(unsignedAbove)},
	} {
		f := plain(t.size)
		list = append(list,
			binary("sumInt"+t.bits, apply(t.add), f), binary("prodInt"+t.bits, t.prod, f),
			binary("minInt"+t.bits, t.minS, f), binary("maxInt"+t.bits, t.maxS, f),
			binary("minUint"+t.bits, t.minU, f), binary("maxUint"+t.bits, t.maxU, f),
			binary("meanInt"+t.bits, meanInteger(t.size, true, t.add), f),
			binary("meanUint"+t.bits, meanInteger(t.size, false, t.add), f),
			fused("sumAllInt"+t.bits, apply(t.add), division{}, f))
	}
	return list
}

func integerAverageKernels() []kernel {
	list := []kernel{binary("sumInt128", apply(VPADDQ), splitInt128)}
	for _, t := range []struct {
		name string
		format
		add instruction
		division
		shared bool // the signed type's finishing kernel serves this one too
	}{
		{"Int8", extended(1, 4, VPMOVSXBD), VPADDD, over8, false},
		{"Int16", extended(2, 4, VPMOVSXWD), VPADDD, overInt16, false},
		{"Int32", extended(4, 8, VPMOVSXDQ), VPADDQ, over32, false},
		{"Int64", splitInt64, VPADDQ, over64, false},
		{"Uint8", extended(1, 4, VPMOVZXBD), VPADDD, over8, true},
		{"Uint16", extended(2, 4, VPMOVZXWD), VPADDD, overUint16, false},
		{"Uint32", extended(4, 8, VPMOVZXDQ), VPADDQ, over32, true},
		{"Uint64", splitUint64, VPADDQ, over64, true},
	} {
		list = append(list, widen(t.name, t.format), absorb("Sum"+t.name, apply(t.add), t.format),
			fused("avgAll"+t.name, apply(t.add), t.division, t.format))
		if !t.shared {
			list = append(list, finish("divide"+t.name, t.division, t.format))
		}
	}
	return list
}

func floatKernels() []kernel {
	list := []kernel{binary("prodComplex64", mulComplex64, plain(8)), binary("prodComplex128", mulComplex128, plain(16))}
	for _, t := range []struct {
		name string
		format
		floatOps
		partials format // stores what was computed from partial results
		inf      uint64 // of a 16-bit float
	}{
		{"Float16", float16, single, float16, 0x7c00},
		{"BFloat16", bfloat16, single, anyBFloat16, 0x7f80},
		{"Float32", plain(4), single, plain(4), 0},
		{"Float64", plain(8), double, plain(8), 0},
	} {
		least, greatest := t.least, t.greatest
		if t.size < t.lane {
			least, greatest = pickHalf(t.inf, VPMINSW, VPMAXSW), pickHalf(t.inf, VPMAXSW, VPMINSW)
			list = append(list, widen(t.name, t.format), finish("round"+t.name, division{}, t.partials),
				absorb("Sum"+t.name, apply(t.add), t.format), absorb("Prod"+t.name, apply(t.mul), t.format))
		}
		list = append(list,
			binary("sum"+t.name, apply(t.add), t.format), binary("prod"+t.name, apply(t.mul), t.format),
			binary("min"+t.name, least, plain(t.size)), binary("max"+t.name, greatest, plain(t.size)),
			binary("mean"+t.name, t.mean, t.format), finish("divide"+t.name, t.division, t.partials),
			fused("minAll"+t.name, least, division{}, plain(t.size)), fused("maxAll"+t.name, greatest, division{}, plain(t.size)),
			fused("sumAll"+t.name, apply(t.add), division{}, t.format), fused("avgAll"+t.name, apply(t.add), t.division, t.format))
	}
	return list
}

// instruction is any of avo's emitters with a variable number of operands.
type instruction = func(...operand.Op)

func main() {
	ConstraintExpr("!purego")
	for _, k := range slices.Concat(logicKernels(), integerKernels(), integerAverageKernels(), floatKernels()) {
		k.emit()
	}
	Generate()
}
