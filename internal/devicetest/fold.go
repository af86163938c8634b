package devicetest

import (
	"fmt"
	"iter"
	"slices"

	"github.com/muster/muster/device"
	"github.com/muster/muster/internal/kernels"
)

// A pair is a type and an operator that go together.
type pair struct {
	*kernels.Reduction
	t  kernels.Type
	op kernels.Op
}

func pairs() iter.Seq[pair] {
	return func(yield func(pair) bool) {
		for t := kernels.Bool; t.Size() > 0; t++ {
			for op := kernels.Sum; op <= kernels.Xor; op++ {
				if r, err := kernels.For(t, op); err == nil && !yield(pair{r, t, op}) {
					return
				}
			}
		}
	}
}

func (p pair) width(partial bool) int {
	if partial {
		return p.PartialSize()
	}
	return p.t.Size()
}

// A trial is one fold, run on the device and by the CPU's kernels.
type trial struct {
	pair
	operands []kernels.Operand
	partial  bool
	ranks    int
	// inPlace has the last operand of the result's width, if any, be the destination.
	inPlace bool
	// askew puts buffers at odd multiples of their alignment, where no vector load is allowed.
	askew bool
}

// trialRoom is the device memory that holds any one trial.
const trialRoom = 32 << 20

// try lays a trial out at arena, runs it, and compares the result and all the memory around it.
func (f *fixture) try(arena device.Ptr, tr trial) {
	f.Helper()
	count := len(tr.operands[0].Data) / tr.width(tr.operands[0].Partial)
	want := make([]byte, count*tr.width(tr.partial))
	var image []byte
	place := func(data []byte, partial bool) int {
		gap := 64 - len(image)%32
		if align := laneOf(tr.t).size; tr.askew {
			if tr.width(partial) > tr.t.Size() {
				align = min(tr.PartialSize(), 8)
			}
			gap += align * (1 + 2*f.dice.IntN(4))
		}
		image = append(append(image, f.random(gap)...), data...)
		return len(image) - len(data)
	}
	fold := device.Fold{Type: tr.t, Op: tr.op, Count: count, Partial: tr.partial, Ranks: tr.ranks}
	dst := place(f.random(len(want)), tr.partial)
	for _, operand := range tr.operands {
		at := place(operand.Data, operand.Partial)
		fold.Operands = append(fold.Operands, device.Operand{Data: arena + device.Ptr(at), Partial: operand.Partial})
		if tr.inPlace && len(operand.Data) == len(want) {
			dst = at
		}
	}
	place(nil, false)
	fold.Dst = arena + device.Ptr(dst)
	what := fmt.Sprintf("%v %v, %+v", tr.t, tr.op, fold)

	f.must(f.Upload(f.stream, arena, image))
	if err := f.Fold(f.stream, fold); err != nil {
		f.Fatalf("%s: %v", what, err)
	}
	clear(fold.Operands) // they are the caller's again
	after := f.read(arena, len(image))

	l := laneOf(tr.t)
	if !tr.partial {
		tr.Finish(want, tr.operands, tr.ranks, new(kernels.Scratch))
	} else if tr.Combine(want, tr.operands, new(kernels.Scratch)); l.fraction > 0 && tr.PartialSize() > tr.t.Size() {
		l = laneOf(kernels.Float32)
	}
	got := after[dst : dst+len(want)]
	if at := l.firstDifference(got, want); at >= 0 {
		f.Errorf("%s: element %d has the bytes %x, want %x", what, at/tr.width(tr.partial), got[at:at+l.size], want[at:at+l.size])
		return
	}
	copy(image[dst:], got)
	f.same(what+": outside the destination", after, image)
}

// operands returns n random operands. If mixed, some are partial results.
func (f *fixture) operands(p pair, n, count int, mixed bool) []kernels.Operand {
	operands := make([]kernels.Operand, n)
	for i := range operands {
		operands[i].Data = f.elements(p.t, count)
		if mixed && f.dice.IntN(2) == 0 {
			partial := make([]byte, count*p.PartialSize())
			p.Combine(partial, []kernels.Operand{operands[i], {Data: f.elements(p.t, count)}}, new(kernels.Scratch))
			operands[i] = kernels.Operand{Data: partial, Partial: true}
		}
	}
	return operands
}

func testFoldEveryPair(f *fixture) {
	arena := f.alloc(trialRoom)
	for p := range pairs() {
		for variant := range 16 {
			n, count := 1+f.dice.IntN(4), []int{0, 1, 3, 33, 64, 257, 1031}[variant%7]
			f.try(arena, trial{
				pair: p, operands: f.operands(p, n, count, variant&1 != 0), ranks: 2*n + variant%2,
				partial: variant&2 != 0, inPlace: variant&4 != 0, askew: variant&8 != 0,
			})
		}
	}
}

// testFoldEdgeValues meets every edge value with every other.
func testFoldEdgeValues(f *fixture) {
	arena := f.alloc(trialRoom)
	for p := range pairs() {
		l := laneOf(p.t)
		var left, right []byte
		edges := l.edges()
		for _, a := range edges {
			for _, b := range edges {
				left, right = l.append(left, a), l.append(right, b)
				if l.size < p.t.Size() {
					left, right = l.append(left, edges[f.dice.IntN(len(edges))]), l.append(right, edges[f.dice.IntN(len(edges))])
				}
			}
		}
		operands := []kernels.Operand{{Data: left}, {Data: right}, {Data: left}}
		for n := 1; n <= len(operands); n++ {
			f.try(arena, trial{pair: p, operands: operands[:n], ranks: n})
			f.try(arena, trial{pair: p, operands: operands[:n], partial: true})
		}
		f.try(arena, trial{pair: p, operands: operands, ranks: 65535})
	}
}

// testFoldEveryHalf widens and rounds every bit pattern of the 16-bit floats.
func testFoldEveryHalf(f *fixture) {
	arena := f.alloc(trialRoom)
	var all []byte
	for bits := range uint64(1 << 16) {
		all = lane{size: 2}.append(all, bits)
	}
	for p := range pairs() {
		if p.t == kernels.Float16 || p.t == kernels.BFloat16 {
			next := slices.Concat(all[2:], all[:2])
			f.try(arena, trial{pair: p, operands: []kernels.Operand{{Data: all}, {Data: next}}, ranks: 3})
		}
	}
}

// testFoldManyOperands goes past what one launch of a kernel is likely to take.
func testFoldManyOperands(f *fixture) {
	arena := f.alloc(trialRoom)
	for p := range pairs() {
		for i, n := range []int{8, 9, 17, 33, 70} {
			f.try(arena, trial{pair: p, operands: f.operands(p, n, 19, i%2 == 0), ranks: 2 * n, inPlace: i > 1, partial: i == 3})
		}
	}
}

// testFoldLarge has more elements than a grid is likely to have threads.
func testFoldLarge(f *fixture) {
	arena := f.alloc(trialRoom)
	for p := range pairs() {
		if p.op == kernels.Sum && (p.t == kernels.Uint8 || p.t == kernels.Float32) {
			operands := f.operands(p, 2, 8<<20/p.t.Size()-3, false)
			f.try(arena, trial{pair: p, operands: operands, askew: p.t == kernels.Uint8})
		}
	}
}
