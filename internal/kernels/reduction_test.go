package kernels

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestForAcceptsExactlyTheMeaningfulPairs(t *testing.T) {
	for i := range 1 << 16 {
		typ, op := Type(i>>8), Op(i)
		var want bool
		switch op {
		case Sum, Prod:
			want = typ.Size() > 0
		case Min, Max:
			want = typ.Size() > 0 && !isComplex(typ)
		case Avg:
			want = typ.Size() > 0 && typ != Bool
		case And, Or, Xor:
			want = isInteger(typ) || typ == Bool
		}
		if r, err := For(typ, op); (err == nil) != want || (r != nil) != want {
			t.Fatalf("For(%v, %v) = %v, %v", typ, op, r, err)
		}
	}
}

func TestForExplainsRefusals(t *testing.T) {
	for want, c := range map[string]struct {
		typ Type
		op  Op
	}{
		"xor of float32 has no meaning; float32 has sum, prod, min, max, avg": {Float32, Xor},
		"cannot reduce: none is not an element type":                          {0, Sum},
		"cannot reduce: type(200) is not an element type":                     {200, Sum},
		"cannot reduce: op(9) is not an operator":                             {Int8, 9},
	} {
		if _, err := For(c.typ, c.op); fmt.Sprint(err) != want {
			t.Errorf("got %q, want %q", err, want)
		}
	}
}

func TestPartialSizes(t *testing.T) {
	averages := map[int]int{1: 4, 2: 4, 4: 8, 8: 16}
	eachPair(t, func(t *testing.T, typ Type, op Op, _ *rand.Rand) {
		want := typ.Size()
		if isInteger(typ) && op == Avg {
			want = averages[want]
		} else if (typ == Float16 || typ == BFloat16) && op != Min && op != Max {
			want = 4
		}
		if got := builtin[typ][op].PartialSize(); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	})
}

// skew neither commutes nor associates, so only a left fold gives its answer.
func skew(dst, a, b []byte) {
	for i := range dst {
		dst[i] = 3*a[i] - b[i]
	}
}

func TestCustomFoldsFromTheLeft(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for _, c := range []struct{ size, count, inputs int }{
		{3, 0, 2}, {3, 5, 1}, {3, 5, 2}, {24, 1500, 4}, {tileBytes + 1, 2, 4},
		{24, maxCallBytes/24 + 1, 2}, {maxCallBytes + 1, 2, 2},
	} {
		r := Custom(c.size, func(dst, a, b []byte) {
			if len(dst) == 0 || len(dst)%c.size != 0 || len(a) != len(dst) || len(b) != len(dst) {
				t.Fatalf("%+v: called with %d, %d and %d bytes", c, len(dst), len(a), len(b))
			}
			skew(dst, a, b)
		})
		for alias := range c.inputs {
			inputs := make([][]byte, c.inputs)
			for i := range inputs {
				inputs[i] = repeated(randomElements(rng, Uint8, period), c.size*c.count)
			}
			want := slices.Clone(inputs[0])
			for _, input := range inputs[1:] {
				skew(want, want, input)
			}
			r.Finish(inputs[alias], elementOperands(inputs...), 0, new(Scratch))
			if !bytes.Equal(inputs[alias], want) {
				t.Errorf("%+v: wrong result in operand %d", c, alias)
			}
		}
	}
}

func TestCustomOfEmptyElements(*testing.T) {
	Custom(0, skew).Finish(nil, make([]Operand, 3), 3, &scratch)
}
