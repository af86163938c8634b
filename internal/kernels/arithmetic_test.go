package kernels

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestEveryPairOfEdgeValues(t *testing.T) {
	eachPair(t, func(t *testing.T, typ Type, op Op, _ *rand.Rand) {
		scalar := scalarOf(typ)
		var a, b []byte
		for _, x := range edgeWords(scalar) {
			for _, y := range edgeWords(scalar) {
				for range typ.Size() / scalar.Size() {
					a, b = appendWord(a, scalar, x), appendWord(b, scalar, y)
				}
			}
		}
		checkAgainstReference(t, typ, op, 2, a, b)
		checkAgainstReference(t, typ, op, 3, a, b, a)
	})
}

func TestNaNAndSignedZeroWinInEveryPosition(t *testing.T) {
	negativeZero := math.Copysign(0, -1)
	for typ := Float16; typ <= Float64; typ++ {
		for _, c := range []struct {
			op            Op
			winner, other float64
		}{
			{Min, math.NaN(), math.Inf(-1)}, {Max, math.NaN(), math.Inf(1)},
			{Min, negativeZero, 0}, {Max, 0, negativeZero},
		} {
			winner := appendWord(nil, typ, encodeFloat(typ, c.winner))
			// 63 elements pass through every loop and every step of the tail.
			others := bytes.Repeat(appendWord(nil, typ, encodeFloat(typ, c.other)), 63)
			for _, s := range subjects(typ, c.op) {
				for offset := 0; offset < len(others); offset += typ.Size() {
					want := slices.Clone(others)
					copy(want[offset:], winner)
					for _, inputs := range [][][]byte{{want, others}, {others, want}, {others, want, others}, {others, others, want}} {
						if diff := mismatch(typ, s.finished(1, inputs...), want); diff != "" {
							t.Fatalf("%s %v of %v, %v among %v: %s", s.name, c.op, typ, c.winner, c.other, diff)
						}
					}
				}
			}
		}
	}
}

func TestKnownAnswers(t *testing.T) {
	bf := func(f float32) int64 { return int64(BFloat16From(f)) }
	for _, c := range []struct {
		typ    Type
		op     Op
		inputs []int64
		want   int64
	}{
		{BFloat16, Sum, []int64{bf(256), bf(1), bf(1)}, bf(258)},
		{BFloat16, Sum, []int64{bf(1), bf(256), bf(1)}, bf(258)},
		{Float16, Avg, []int64{0x7bff, 0x7bff}, 0x7bff}, // the sum is beyond float16
		{Int16, Sum, []int64{16384, 16384}, -32768},
		{Int32, Avg, []int64{1, 2, 4}, 2},
		{Int32, Avg, []int64{-1, -2, -4}, -2},
		{Bool, Sum, slices.Repeat([]int64{1}, 256), 1},
		{Bool, And, []int64{2, 4}, 1},
	} {
		var inputs [][]byte
		for _, v := range c.inputs {
			inputs = append(inputs, appendWord(nil, c.typ, uint64(v)))
		}
		for _, s := range subjects(c.typ, c.op) {
			if diff := mismatch(c.typ, s.finished(len(inputs), inputs...), appendWord(nil, c.typ, uint64(c.want))); diff != "" {
				t.Errorf("%s %v of %v %v: %s", s.name, c.op, c.typ, c.inputs, diff)
			}
		}
	}
}

func TestIntegerAverageAtTheRankLimit(t *testing.T) {
	for typ := Int8; typ <= Uint64; typ++ {
		var edges []byte
		for _, word := range edgeWords(typ) {
			edges = appendWord(edges, typ, word)
		}
		for _, s := range subjects(typ, Avg) {
			one := Operand{Data: edges}
			many := Operand{Data: s.combined(edges), Partial: true}
			for range 15 {
				s.Combine(many.Data, []Operand{many, many, one}, &scratch)
			}
			// Dividing by a power of two would hide a wrong sign, so try both.
			for ranks, operands := range map[int][]Operand{65535: {many}, 65536: {many, one}} {
				got := make([]byte, len(edges))
				s.Finish(got, operands, ranks, &scratch)
				if diff := mismatch(typ, got, edges); diff != "" {
					t.Errorf("%s %v, %d ranks: %s", s.name, typ, ranks, diff)
				}
			}
		}
	}
}

// A quotient goes wrong first where the sum is next to a multiple of ranks.
func TestIntegerDivisionAroundMultiples(t *testing.T) {
	for typ := Int8; typ <= Uint64; typ++ {
		rng, twin, r := rand.New(rand.NewPCG(7, uint64(typ))), portable[typ][Avg], builtin[typ][Avg]
		var quotients []int128
		for _, word := range edgeWords(typ) {
			quotients = append(quotients, widened(typ, word))
		}
		var sums []byte
		for ranks := uint64(1); ranks <= 1<<16; ranks++ {
			sums = sums[:0]
			for _, q := range append(quotients, widened(typ, rng.Uint64()), widened(typ, rng.Uint64()>>rng.IntN(64))) {
				high, low := bits.Mul64(q.low, ranks)
				// Stepping toward zero keeps the sum one that ranks elements can have.
				toward := -1 - 2*int64(q.high)
				if q == (int128{}) {
					toward = 1
				}
				for _, step := range []uint64{0, 1, ranks / 2, ranks - 1} {
					sum := int128{low, high + q.high*ranks}.plus(extend(toward * int64(step)))
					end := len(sums) + r.partialSize
					sums = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(sums, sum.low), sum.high)[:end]
				}
			}
			size := len(sums) / r.partialSize * r.elemSize
			got, want, operands := make([]byte, size), make([]byte, size), []Operand{{Data: sums, Partial: true}}
			r.Finish(got, operands, int(ranks), &scratch)
			twin.Finish(want, operands, int(ranks), &scratch)
			if !bytes.Equal(got, want) {
				t.Fatalf("%v, %d ranks: %s", typ, ranks, mismatch(typ, got, want))
			}
		}
	}
}

// widened returns the value of typ in the low bits of word.
func widened(typ Type, word uint64) int128 {
	spare := 64 - 8*typ.Size()
	if isSigned(typ) {
		return extend(int64(word) << spare >> spare)
	}
	return extend(word << spare >> spare)
}

func TestCorruptPartialDoesNotPanic(t *testing.T) {
	eachPair(t, func(_ *testing.T, typ Type, op Op, rng *rand.Rand) {
		r := builtin[typ][op]
		garbage := Operand{Data: randomElements(rng, Uint8, 64*r.PartialSize()), Partial: true}
		r.Finish(make([]byte, 64*typ.Size()), []Operand{garbage}, 3, &scratch)
	})
}
