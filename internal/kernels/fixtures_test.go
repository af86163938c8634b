package kernels

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
)

var portable = portableTable()

// subject is one reduction from one implementation.
type subject struct {
	*Reduction
	name string
	typ  Type
	op   Op
}

// subjects returns the pure-Go reduction and the one that this machine uses.
func subjects(typ Type, op Op) []subject {
	return []subject{{portable[typ][op], "portable", typ, op}, {builtin[typ][op], "selected", typ, op}}
}

// eachPair runs f on every type and operator with a meaning.
func eachPair(t *testing.T, f func(t *testing.T, typ Type, op Op, rng *rand.Rand)) {
	for typ := Bool; typ < typeLimit; typ++ {
		for op := Sum; op < opLimit; op++ {
			if portable[typ][op] != nil {
				t.Run(fmt.Sprint(typ, "/", op), func(t *testing.T) {
					f(t, typ, op, rand.New(rand.NewPCG(uint64(typ), uint64(op))))
				})
			}
		}
	}
}

// edgeWords returns the bit patterns of a scalar type where mistakes gather.
func edgeWords(t Type) []uint64 {
	sign := uint64(1) << (8*t.Size() - 1)
	// As floats: zeros, the least subnormals, and NaNs with full payloads.
	words := []uint64{0, 1, 2, sign, sign + 1, sign - 1, sign<<1 - 1}
	if isFloat(t) {
		inf := encodeFloat(t, math.Inf(1))
		for _, w := range []uint64{inf, inf + 1, inf - 1, encodeFloat(t, 1), encodeFloat(t, math.NaN())} {
			words = append(words, w, w|sign)
		}
	}
	return words
}

// randomElements mixes edge cases, arbitrary bits and, for floats, values close
// enough in size that order and rounding show.
func randomElements(rng *rand.Rand, t Type, count int) (data []byte) {
	scalar := scalarOf(t)
	edges := edgeWords(scalar)
	for len(data) < count*t.Size() {
		word := rng.Uint64()
		if kind := rng.IntN(5); kind == 0 || t == Bool && kind < 4 {
			word = edges[rng.IntN(len(edges))]
		} else if kind > 1 && isFloat(scalar) {
			word = encodeFloat(scalar, float64(float32(rng.NormFloat64()*10)))
		}
		data = appendWord(data, scalar, word)
	}
	return data
}

// repeated returns size bytes of pattern, over and over.
func repeated(pattern []byte, size int) []byte {
	return bytes.Repeat(pattern[:min(size, len(pattern))], size/len(pattern)+1)[:size]
}

// mismatch describes the first difference other than in a NaN's payload, or
// returns the empty string.
func mismatch(t Type, got, want []byte) string {
	t = scalarOf(t)
	for i := 0; i < len(want); i += t.Size() {
		if i%256 == 0 && bytes.HasPrefix(got[i:], want[i:min(i+256, len(want))]) {
			i += 256 - t.Size()
			continue
		}
		g, w := got[i:][:t.Size()], want[i:][:t.Size()]
		bothNaN := isFloat(t) && math.IsNaN(decodeFloat(t, g)) && math.IsNaN(decodeFloat(t, w))
		if !bothNaN && !bytes.Equal(g, w) {
			return fmt.Sprintf("value %d is %#x, want %#x", i/t.Size(), loadWord(g), loadWord(w))
		}
	}
	return ""
}

// guarded is a copy of some data, at a chosen offset between guard bytes.
type guarded struct{ data, before, after []byte }

var guardBytes = bytes.Repeat([]byte{0xa5}, 64)

func guard(data []byte, offset int) guarded {
	start := 32 + offset%32
	whole := bytes.Join([][]byte{guardBytes[:start], data, guardBytes}, nil)
	return guarded{whole[start:][:len(data)], whole[:start], whole[start+len(data):]}
}

func (g guarded) intact() bool {
	return bytes.HasPrefix(guardBytes, g.before) && bytes.Equal(guardBytes, g.after)
}

func elementOperands(inputs ...[]byte) (operands []Operand) {
	for _, data := range inputs {
		operands = append(operands, Operand{Data: data})
	}
	return operands
}

var scratch Scratch

// finished reduces inputs that are all elements.
func (s subject) finished(ranks int, inputs ...[]byte) []byte {
	dst := make([]byte, len(inputs[0]))
	s.Finish(dst, elementOperands(inputs...), ranks, &scratch)
	return dst
}

// combined returns the partial result of inputs that are all elements.
func (s subject) combined(inputs ...[]byte) []byte {
	dst := make([]byte, len(inputs[0])/s.elemSize*s.PartialSize())
	s.Combine(dst, elementOperands(inputs...), &scratch)
	return dst
}

// checkAgainstReference holds both implementations to the model.
func checkAgainstReference(t *testing.T, typ Type, op Op, ranks int, inputs ...[]byte) {
	t.Helper()
	want := reference(typ, op, [][][]byte{inputs}, ranks)
	for _, s := range subjects(typ, op) {
		if diff := mismatch(typ, s.finished(ranks, inputs...), want); diff != "" {
			t.Fatalf("%s %v of %v, %d inputs of %d bytes: %s", s.name, op, typ, len(inputs), len(want), diff)
		}
	}
}
