// Command asm generates the AVX2 kernels. Run it with go generate in the
// parent directory. It is a module of its own to keep avo out of users' builds.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// kernel is one loop: dst = op(sources...). The formats convert on the way in
// and out, so op sees lanes of one width.
type kernel struct {
	name    string
	op      func() // nil only converts
	dst     format
	sources []format
	ranks   bool // takes a last argument, ranks
}

func binary(name string, op func(), f format) kernel {
	return kernel{name: name, op: op, dst: f, sources: []format{f, f}}
}

func widen(name string, f format) kernel {
	return kernel{name: "widen" + name, dst: plain(f.lane), sources: []format{f}}
}

func absorb(name string, op func(), f format) kernel {
	return kernel{name: "absorb" + name, op: op, dst: plain(f.lane), sources: []format{plain(f.lane), f}}
}

func finish(name string, op func(), f format) kernel {
	return kernel{name: name, op: op, dst: f, sources: []format{plain(f.lane)}, ranks: true}
}

func kernels() []kernel {
	list := []kernel{
		binary("andBits", apply(VPAND), plain(1)),
		binary("orBits", apply(VPOR), plain(1)),
		binary("xorBits", apply(VPXOR), plain(1)),
		binary("andBool", onTruth(VPAND), plain(1)),
		binary("orBool", onTruth(VPOR), plain(1)),
		binary("xorBool", onTruth(VPXOR), plain(1)),
	}

	for _, t := range []struct {
		bits                              string
		size                              int
		sum, prod, minS, maxS, minU, maxU func()
	}{
		{"8", 1, apply(VPADDB), mul8, apply(VPMINSB), apply(VPMAXSB), apply(VPMINUB), apply(VPMAXUB)},
		{"16", 2, apply(VPADDW), apply(VPMULLW), apply(VPMINSW), apply(VPMAXSW), apply(VPMINUW), apply(VPMAXUW)},
		{"32", 4, apply(VPADDD), apply(VPMULLD), apply(VPMINSD), apply(VPMAXSD), apply(VPMINUD), apply(VPMAXUD)},
		{"64", 8, apply(VPADDQ), mul64, min64(signedAbove), max64(signedAbove), min64(unsignedAbove), max64(unsignedAbove)},
	} {
		f := plain(t.size)
		list = append(list,
			binary("sumInt"+t.bits, t.sum, f), binary("prodInt"+t.bits, t.prod, f),
			binary("minInt"+t.bits, t.minS, f), binary("maxInt"+t.bits, t.maxS, f),
			binary("minUint"+t.bits, t.minU, f), binary("maxUint"+t.bits, t.maxU, f))
	}

	for _, t := range []struct {
		name string
		format
		add instruction
	}{
		{"Int8", extended(1, 4, VPMOVSXBD), VPADDD},
		{"Int16", extended(2, 4, VPMOVSXWD), VPADDD},
		{"Int32", extended(4, 8, VPMOVSXDQ), VPADDQ},
		{"Uint8", extended(1, 4, VPMOVZXBD), VPADDD},
		{"Uint16", extended(2, 4, VPMOVZXWD), VPADDD},
		{"Uint32", extended(4, 8, VPMOVZXDQ), VPADDQ},
	} {
		list = append(list, widen(t.name, t.format), absorb("Sum"+t.name, apply(t.add), t.format))
	}

	for _, t := range []struct {
		name string
		format
		floatOps
	}{
		{"Float16", float16, single},
		{"BFloat16", bfloat16, single},
		{"Float32", plain(4), single},
		{"Float64", plain(8), double},
	} {
		list = append(list,
			binary("sum"+t.name, apply(t.add), t.format), binary("prod"+t.name, apply(t.mul), t.format),
			binary("min"+t.name, t.least, t.format), binary("max"+t.name, t.greatest, t.format),
			finish("divide"+t.name, t.divide, t.format))
		if t.size < t.lane {
			list = append(list, widen(t.name, t.format), finish("round"+t.name, nil, t.format),
				absorb("Sum"+t.name, apply(t.add), t.format), absorb("Prod"+t.name, apply(t.mul), t.format))
		}
	}
	return list
}

// instruction is any of avo's emitters with a variable number of operands.
type instruction = func(...operand.Op)

func main() {
	ConstraintExpr("!purego")
	for _, k := range kernels() {
		k.emit()
	}
	Generate()
}
