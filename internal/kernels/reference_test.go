package kernels

import (
	"encoding/binary"
	"math"
	"math/big"
	"slices"

	"github.com/x448/float16"
)

// This file is a slow, plain model of the arithmetic. It shares no code with
// the kernels, and assumes a little-endian machine.

func isSigned(t Type) bool  { return t >= Int8 && t <= Int64 }
func isInteger(t Type) bool { return t >= Int8 && t <= Uint64 }
func isFloat(t Type) bool   { return t >= Float16 && t <= Float64 }
func isComplex(t Type) bool { return t == Complex64 || t == Complex128 }

// scalarOf returns the type of a complex number's parts, or else t.
func scalarOf(t Type) Type {
	switch t {
	case Complex64:
		return Float32
	case Complex128:
		return Float64
	}
	return t
}

func loadWord(b []byte) uint64 {
	var word [8]byte
	copy(word[:], b)
	return binary.LittleEndian.Uint64(word[:])
}

func appendWord(b []byte, t Type, word uint64) []byte {
	return append(b, binary.LittleEndian.AppendUint64(nil, word)[:t.Size()]...)
}

func decodeFloat(t Type, b []byte) float64 {
	switch word := loadWord(b[:t.Size()]); t {
	case Float16:
		return float64(float16.Frombits(uint16(word)).Float32())
	case BFloat16:
		return float64(math.Float32frombits(uint32(word << 16)))
	case Float32:
		return float64(math.Float32frombits(uint32(word)))
	default:
		return math.Float64frombits(word)
	}
}

func encodeFloat(t Type, f float64) uint64 {
	switch t {
	case Float16:
		return uint64(float16.Fromfloat32(float32(f)).Bits())
	case BFloat16:
		// Eight significant bits, and no step finer than the subnormals'.
		_, exponent := math.Frexp(f)
		unit := math.Ldexp(1, max(exponent-8, -133))
		return uint64(math.Float32bits(float32(math.RoundToEven(f/unit)*unit)) >> 16)
	case Float32:
		return uint64(math.Float32bits(float32(f)))
	default:
		return math.Float64bits(f)
	}
}

// model is one reduction, on values of V.
type model[V any] struct {
	decode func(element []byte) V
	apply  func(x, y V) V
	finish func(dst []byte, v V, ranks int) []byte
}

// reduce folds each group of inputs, and then the groups' results.
func (m model[V]) reduce(size int, groups [][][]byte, ranks int) (out []byte) {
	fold := func(n int, at func(int) V) V {
		v := at(0)
		for i := 1; i < n; i++ {
			v = m.apply(v, at(i))
		}
		return v
	}
	for offset := 0; offset < len(groups[0][0]); offset += size {
		out = m.finish(out, fold(len(groups), func(g int) V {
			return fold(len(groups[g]), func(i int) V { return m.decode(groups[g][i][offset:][:size]) })
		}), ranks)
	}
	return out
}

func reference(t Type, op Op, groups [][][]byte, ranks int) []byte {
	if op != Avg {
		ranks = 1
	}
	switch {
	case t == Bool:
		return boolModel(op).reduce(1, groups, ranks)
	case isInteger(t):
		return integerModel(t, op).reduce(t.Size(), groups, ranks)
	default:
		return floatModel(t, op).reduce(t.Size(), groups, ranks)
	}
}

func boolModel(op Op) model[bool] {
	return model[bool]{
		decode: func(b []byte) bool { return b[0] != 0 },
		apply: func(x, y bool) bool {
			switch op {
			case Sum, Max, Or:
				return x || y
			case Xor:
				return x != y
			}
			return x && y
		},
		finish: func(dst []byte, v bool, _ int) []byte {
			if v {
				return append(dst, 1)
			}
			return append(dst, 0)
		},
	}
}

func integerModel(t Type, op Op) model[*big.Int] {
	modulus := new(big.Int).Lsh(big.NewInt(1), uint(8*t.Size()))
	methods := map[Op]func(z, x, y *big.Int) *big.Int{
		Sum: (*big.Int).Add, Avg: (*big.Int).Add, Prod: (*big.Int).Mul,
		And: (*big.Int).And, Or: (*big.Int).Or, Xor: (*big.Int).Xor,
		Min: func(_, x, y *big.Int) *big.Int { return slices.MinFunc([]*big.Int{x, y}, (*big.Int).Cmp) },
		Max: func(_, x, y *big.Int) *big.Int { return slices.MaxFunc([]*big.Int{x, y}, (*big.Int).Cmp) },
	}
	return model[*big.Int]{
		decode: func(b []byte) *big.Int {
			v := new(big.Int).SetUint64(loadWord(b))
			if isSigned(t) && b[len(b)-1] >= 0x80 {
				v.Sub(v, modulus)
			}
			return v
		},
		apply: func(x, y *big.Int) *big.Int { return methods[op](x, x, y) },
		finish: func(dst []byte, v *big.Int, ranks int) []byte {
			v.Quo(v, big.NewInt(int64(ranks)))
			return appendWord(dst, t, v.Mod(v, modulus).Uint64())
		},
	}
}

// floatModel holds real numbers as complex ones, in float64. One operation in
// float64 and then rounded to float32 equals the operation in float32.
func floatModel(t Type, op Op) model[complex128] {
	scalar := scalarOf(t)
	round := func(f float64) float64 {
		if scalar == Float64 {
			return f
		}
		return float64(float32(f))
	}
	times := func(x, y float64) float64 { return round(float64(x * y)) }
	return model[complex128]{
		decode: func(b []byte) complex128 {
			return complex(decodeFloat(scalar, b), decodeFloat(scalar, b[len(b)-scalar.Size():]))
		},
		apply: func(x, y complex128) complex128 {
			a, b, c, d := real(x), imag(x), real(y), imag(y)
			switch {
			case op == Sum || op == Avg:
				return complex(round(a+c), round(b+d))
			case isComplex(t):
				return complex(round(times(a, c)-times(b, d)), round(times(a, d)+times(b, c)))
			case op == Prod:
				return complex(times(a, c), 0)
			case math.IsNaN(a) || math.IsNaN(c):
				return complex(math.NaN(), 0)
			case op == Min:
				return complex(math.Min(a, c), 0)
			}
			return complex(math.Max(a, c), 0)
		},
		finish: func(dst []byte, v complex128, ranks int) []byte {
			for _, part := range []float64{real(v), imag(v)}[:t.Size()/scalar.Size()] {
				dst = appendWord(dst, scalar, encodeFloat(scalar, round(part/float64(ranks))))
			}
			return dst
		},
	}
}
