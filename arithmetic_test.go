package muster_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/sim"
)

// reducesTo checks, under every algorithm, that a value from each rank gives want in each of n places.
func reducesTo[T muster.Element](ctx context.Context, g *muster.Group, op muster.Op, n int, values []T, want T) error {
	for _, a := range algorithms.For(algorithms.AllReduce) {
		got := make([]T, n)
		if err := muster.AllReduce(ctx, g, got, slices.Repeat(values[g.Rank():][:1], n), op, muster.Algorithm(a.Name)); err != nil {
			return err
		}
		// By text, NaN equals NaN and the zeros differ.
		if i := slices.IndexFunc(got, func(v T) bool { return fmt.Sprint(v) != fmt.Sprint(want) }); i >= 0 {
			return fmt.Errorf("%v of %v by %s: element %d of %d is %v, want %v", op, values, a.Name, i, n, got[i], want)
		}
	}
	return nil
}

func TestHalfPrecisionRoundsOnce(t *testing.T) {
	everywhere(t, 3, muster.Config{Hierarchy: interleaved(3)}, func(ctx context.Context, g *muster.Group) (err error) {
		bf, f := muster.NewBFloat16, muster.NewFloat16
		for large := range 3 {
			brain, half := slices.Repeat([]muster.BFloat16{bf(1)}, 3), slices.Repeat([]muster.Float16{f(1)}, 3)
			brain[large], half[large] = bf(256), f(2048)
			err = errors.Join(err, reducesTo(ctx, g, muster.Sum, 37, brain, bf(258)), reducesTo(ctx, g, muster.Sum, 37, half, f(2050)))
		}
		return errors.Join(err, reducesTo(ctx, g, muster.Avg, 37, slices.Repeat([]muster.Float16{f(60000)}, 3), f(60000)))
	})
}

func orders(values []float32) (all [][]float32) {
	if len(values) == 1 {
		return [][]float32{values}
	}
	for i, head := range values {
		for _, rest := range orders(slices.Delete(slices.Clone(values), i, i+1)) {
			all = append(all, append([]float32{head}, rest...))
		}
	}
	return all
}

func TestMinAndMaxPropagateNaNAndOrderZeros(t *testing.T) {
	nan, minusZero := float32(math.NaN()), float32(math.Copysign(0, -1))
	_, err := sim.Run(sim.Config{Ranks: 4, RanksPerHost: 2}, func(ctx context.Context, g *muster.Group) error {
		for _, values := range orders([]float32{1, nan, 3, 4}) {
			for n := 1; n <= 130; n++ {
				for _, op := range []muster.Op{muster.Min, muster.Max} {
					got := slices.Repeat(values[g.Rank():][:1], n)
					err := muster.AllReduce(ctx, g, got, got, op)
					if err != nil || slices.ContainsFunc(got, func(v float32) bool { return !math.IsNaN(float64(v)) }) {
						return fmt.Errorf("%v of %v gives %v, %w", op, values, got, err)
					}
				}
			}
		}
		zeros := []float32{0, minusZero, 0, minusZero}
		return errors.Join(
			reducesTo(ctx, g, muster.Max, 130, []float32{1, nan, 3, 4}, nan),
			reducesTo(ctx, g, muster.Min, 130, zeros, minusZero), reducesTo(ctx, g, muster.Max, 130, zeros, 0))
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestIntegersWrapAndAverageExactly(t *testing.T) {
	everywhere(t, 3, muster.Config{Hierarchy: interleaved(3)}, func(ctx context.Context, g *muster.Group) error {
		return errors.Join(
			reducesTo(ctx, g, muster.Sum, 50, []int16{16384, 0, 16384}, -32768),
			reducesTo(ctx, g, muster.Avg, 50, []int32{1, 2, 4}, 2),
			reducesTo(ctx, g, muster.Avg, 50, []int32{-1, -2, -4}, -2),
			reducesTo(ctx, g, muster.Avg, 50, []int8{127, 127, 126}, 126),
			reducesTo(ctx, g, muster.Avg, 50, []uint64{math.MaxUint64, math.MaxUint64, math.MaxUint64 - 3}, math.MaxUint64-1),
			reducesTo(ctx, g, muster.Prod, 50, []uint8{16, 17, 3}, 48),
			reducesTo(ctx, g, muster.Xor, 50, []uint16{1, 3, 8}, 10),
			reducesTo(ctx, g, muster.And, 50, []bool{true, false, true}, false),
			reducesTo(ctx, g, muster.Prod, 50, []complex64{1i, 1i, 2}, -2),
		)
	})
}

func TestTheSumOf256TruesIsTrue(t *testing.T) {
	_, err := sim.Run(sim.Config{Ranks: 256, RanksPerHost: 8}, func(ctx context.Context, g *muster.Group) error {
		got := []bool{false}
		return errors.Join(muster.AllReduce(ctx, g, got, []bool{true}, muster.Sum), equal(got, []bool{true}))
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestEmptyAndTinyBuffers(t *testing.T) {
	for _, ranks := range []int{1, 4} {
		everywhere(t, ranks, muster.Config{}, func(ctx context.Context, g *muster.Group) (err error) {
			for _, src := range [][]int{nil, {}, {7}, {7, 8, 9}} {
				sum, copied := make([]int, len(src)), pick(g, 0, src, make([]int, len(src)))
				err = errors.Join(err,
					muster.AllReduce(ctx, g, sum, src, muster.Sum), equal(sum, series(len(src), func(i int) int { return ranks * src[i] })),
					muster.Broadcast(ctx, g, copied, 0), equal(copied, src), muster.Barrier(ctx, g))
				parts, failure := muster.GatherV(ctx, g, src, 0)
				err = errors.Join(err, failure, equal(slices.Concat(parts...), pick(g, 0, slices.Repeat(src, ranks), nil)))
			}
			return err
		})
	}
}

func TestGatherVWithEveryRoot(t *testing.T) {
	for _, counts := range [][]int{{3}, {1000, 1}, {0, 5, 0, 1}, {1, 2000, 30, 0, 500, 6, 70}} {
		part := func(rank int) []int32 { return series(counts[rank], func(i int) int32 { return int32(rank<<16 + i) }) }
		want := slices.Concat(series(len(counts), part)...)
		everywhere(t, len(counts), muster.Config{ChunkSize: 256}, func(ctx context.Context, g *muster.Group) (err error) {
			for root := range counts {
				packed := pick(g, root, make([]int32, len(want)), nil)
				err = errors.Join(err, muster.GatherVInto(ctx, g, packed, part(g.Rank()), counts, root), equal(packed, pick(g, root, want, nil)))
				parts, failure := muster.GatherV(ctx, g, part(g.Rank()), root)
				err = errors.Join(err, failure, equal(slices.Concat(parts...), packed),
					equal(series(len(parts), func(i int) int { return len(parts[i]) }), pick(g, root, counts, nil)))
			}
			return err
		})
	}
}

func TestLargeBuffersInPlaceAndApart(t *testing.T) {
	const n = 1_500_001
	overEachLink(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) (err error) {
		input := series(n, func(i int) int32 { return int32(i + g.Rank()) })
		want := series(n, func(i int) int32 { return int32(3*i + 3) })
		for _, name := range []string{"direct", "ring", "doubling"} {
			src, dst := slices.Clone(input), make([]int32, n)
			err = errors.Join(err,
				muster.AllReduce(ctx, g, dst, src, muster.Sum, muster.Algorithm(name)), equal(dst, want), equal(src, input),
				muster.AllReduce(ctx, g, src, src, muster.Sum, muster.Algorithm(name)), equal(src, want))
		}
		return errors.Join(err, muster.Broadcast(ctx, g, input, 1), equal(input, series(n, func(i int) int32 { return int32(i + 1) })))
	})
}
