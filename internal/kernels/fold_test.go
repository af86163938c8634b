package kernels

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// period is prime, so that inputs which repeat after it never line up with a
// vector or a tile, and the slow reference runs once for all lengths.
const period = 139

// foldCase is one period of a call's operands, with the results due.
type foldCase struct {
	shape         string
	typ           Type
	op            Op
	ranks         int
	operands      []Operand
	partial, want []byte
}

// newFoldCase makes an operand for each letter of shape: 'e' for elements, 'p'
// for the partial result of two inputs.
func newFoldCase(rng *rand.Rand, typ Type, op Op, shape string) foldCase {
	c, s := foldCase{shape: shape, typ: typ, op: op}, subjects(typ, op)[0]
	var groups [][][]byte
	for _, kind := range shape {
		group := [][]byte{randomElements(rng, typ, period)}
		operand := Operand{Data: group[0]}
		if kind == 'p' {
			group = append(group, randomElements(rng, typ, period))
			operand = Operand{Data: s.combined(group...), Partial: true}
		}
		groups, c.operands, c.ranks = append(groups, group), append(c.operands, operand), c.ranks+len(group)
	}
	c.want = reference(typ, op, groups, c.ranks)
	c.partial = make([]byte, period*s.PartialSize())
	s.Combine(c.partial, c.operands, &scratch)
	return c
}

// check runs Finish against the reference, and Combine against pure Go. dst is
// operand number alias, if there is one of its width.
func (c foldCase) check(t *testing.T, s subject, count, alias int) {
	t.Helper()
	partialType := c.typ
	if s.widens() && isFloat(c.typ) {
		partialType = Float32
	}
	if problem := c.run(count, alias, c.typ, c.want, func(dst []byte, operands []Operand) {
		s.Finish(dst, operands, c.ranks, &scratch)
	}); problem != "" {
		t.Fatalf("%s Finish of %q, count %d, alias %d: %s", s.name, c.shape, count, alias, problem)
	}
	if problem := c.run(count, alias, partialType, c.partial, func(dst []byte, operands []Operand) {
		s.Combine(dst, operands, &scratch)
	}); problem != "" {
		t.Fatalf("%s Combine of %q, count %d, alias %d: %s", s.name, c.shape, count, alias, problem)
	}
}

// run makes one call on misaligned, guarded buffers, and says what went wrong.
func (c foldCase) run(count, alias int, result Type, want []byte, call func([]byte, []Operand)) string {
	stretch := func(pattern []byte) []byte { return repeated(pattern, len(pattern)/period*count) }
	want = stretch(want)
	dst := guard(repeated(guardBytes, len(want)), count)
	buffers, originals := make([]guarded, len(c.operands)), make([][]byte, len(c.operands))
	operands := make([]Operand, len(c.operands))
	for i, o := range c.operands {
		originals[i] = stretch(o.Data)
		buffers[i] = guard(originals[i], 3*count+7*i)
		operands[i] = Operand{buffers[i].data, o.Partial}
		if i == alias && len(originals[i]) == len(want) {
			dst, originals[i] = buffers[i], buffers[i].data
		}
	}
	call(dst.data, operands)
	for i, b := range buffers {
		if !b.intact() || !bytes.Equal(b.data, originals[i]) {
			return fmt.Sprint("wrote to or around operand ", i)
		}
	}
	if !dst.intact() {
		return "wrote around dst"
	}
	return mismatch(result, dst.data, want)
}

func TestShortLengths(t *testing.T) {
	eachPair(t, func(t *testing.T, typ Type, op Op, rng *rand.Rand) {
		for _, shape := range []string{"e", "p", "ee", "ep", "pe", "pp", "eee", "epee"} {
			c := newFoldCase(rng, typ, op, shape)
			for _, s := range subjects(typ, op) {
				for count := range 131 {
					c.check(t, s, count, rng.IntN(len(shape)+1)-1)
				}
			}
		}
	})
}

func TestTileBoundaries(t *testing.T) {
	eachPair(t, func(t *testing.T, typ Type, op Op, rng *rand.Rand) {
		c, s := newFoldCase(rng, typ, op, "epe"), subjects(typ, op)[1]
		tile := tileBytes / s.PartialSize()
		for _, count := range []int{tile - 1, tile, tile + 1, 2*tile + 37} {
			c.check(t, s, count, 2)
		}
	})
}

func TestCallBoundaries(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, typ := range []Type{Uint8, BFloat16, Float32} {
		for shape, limit := range map[string]int{"ee": maxCallBytes, "eee": maxFusedBytes} {
			c, span := newFoldCase(rng, typ, Sum, shape), limit/typ.Size()
			for _, count := range []int{span, span + 1, 2*span + 37} {
				c.check(t, subjects(typ, Sum)[1], count, 1)
			}
		}
	}
}

func TestManyOperands(t *testing.T) {
	eachPair(t, func(t *testing.T, typ Type, op Op, rng *rand.Rand) {
		for _, n := range []int{7, maxFused, maxFused + 1} {
			newFoldCase(rng, typ, op, strings.Repeat("e", n)).check(t, subjects(typ, op)[1], period, n-1)
		}
	})
}

func TestDstMayBeAnyOperand(t *testing.T) {
	eachPair(t, func(t *testing.T, typ Type, op Op, rng *rand.Rand) {
		for _, shape := range []string{"e", "p", "ee", "pp", "eeeee", "ppppp"} {
			c := newFoldCase(rng, typ, op, shape)
			for _, s := range subjects(typ, op) {
				for alias := range len(shape) {
					c.check(t, s, period, alias)
				}
			}
		}
	})
}

func TestNoAllocation(t *testing.T) {
	eachPair(t, func(t *testing.T, typ Type, op Op, _ *rand.Rand) {
		data := make([]byte, 100*typ.Size())
		partial := subjects(typ, op)[1].combined(data)
		if n := testing.AllocsPerRun(3, func() {
			r, _ := For(typ, op)
			r.Combine(partial, []Operand{{Data: data}, {Data: data}}, &scratch)
			r.Finish(data, []Operand{{Data: data}, {Data: data}}, 2, &scratch)
			r.Finish(data, []Operand{{Data: data}, {Data: data}, {Data: data}}, 3, &scratch)
			r.Finish(data, []Operand{{Data: data}, {Data: partial, Partial: true}, {Data: data}}, 4, &scratch)
		}); n != 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

func TestWrongLengthsPanicBeforeWriting(t *testing.T) {
	ones := func(n int) []byte { return bytes.Repeat([]byte{1}, n) }
	for name, operands := range map[string][]Operand{
		"no operands":    nil,
		"short second":   elementOperands(ones(8), ones(8)[:6]),
		"long third":     elementOperands(ones(8), ones(8), ones(10)),
		"short third":    elementOperands(ones(8), ones(8), ones(6)),
		"narrow partial": {{Data: ones(8)}, {Data: ones(8), Partial: true}},
	} {
		t.Run(name, func(t *testing.T) {
			dst := make([]byte, 8)
			defer func() {
				if recover() == nil || loadWord(dst) != 0 {
					t.Errorf("want a panic and an untouched dst, have %x", dst)
				}
			}()
			builtin[Float16][Sum].Finish(dst, operands, 1, &scratch)
		})
	}
}
