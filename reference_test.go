package muster_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
)

// arithmetic is an element type and a reduction, with a plain sequential version of it.
type arithmetic[T muster.Element] struct {
	op     muster.Op
	value  func(hash uint32) T
	reduce func(values []T) T
	guard  T
}

func add[T int | int32 | float32 | complex128](values []T) (sum T) {
	for _, v := range values {
		sum += v
	}
	return sum
}

// compose treats a value as the map x -> high*x + low, which is associative and does not commute.
func compose(a, b uint32) uint32 { return (a>>16)*(b>>16)<<16 | (a*(b>>16)+b)&0xffff }

var (
	wrappingSum = arithmetic[int32]{muster.Sum, func(h uint32) int32 { return int32(h) }, add[int32], -7}
	exactAvg    = arithmetic[int8]{muster.Avg, func(h uint32) int8 { return int8(h) }, func(values []int8) int8 {
		return int8(add(series(len(values), func(i int) int { return int(values[i]) })) / len(values))
	}, -7}
	// Sums of these are exact in float32, and not in bfloat16.
	roundedOnce = arithmetic[muster.BFloat16]{muster.Sum, func(h uint32) muster.BFloat16 { return muster.NewBFloat16(float32(h % 256)) },
		func(values []muster.BFloat16) muster.BFloat16 {
			return muster.NewBFloat16(add(series(len(values), func(i int) float32 { return values[i].Float32() })))
		}, 7}
	inRankOrder = arithmetic[uint32]{muster.Custom("compose", func(dst, a, b []uint32) {
		for i := range dst {
			dst[i] = compose(a[i], b[i])
		}
	}), func(h uint32) uint32 { return h | 1<<16 }, func(values []uint32) uint32 {
		result := values[0]
		for _, v := range values[1:] {
			result = compose(result, v)
		}
		return result
	}, 7}
)

// spec is one call, as all ranks draw it from one seed.
type spec struct {
	op                algorithms.Operation
	size, root, count int
	// unequal draws counts; unknown lets the call find them out, where it can.
	unequal, unknown, inPlace bool
	salt                      uint32
	// on, if set, holds the buffers.
	on *accelerator
	// room, if set, is memory for the buffers.
	room []byte
}

func drawSpec(r *rand.Rand, op algorithms.Operation, size, count int) spec {
	s := spec{op: op, size: size, count: count, unequal: op.Shared() && r.IntN(2) == 0, inPlace: r.IntN(3) == 0, salt: r.Uint32()}
	s.unknown = s.unequal && !s.inPlace && (op == algorithms.Gather || op == algorithms.AllGather) && r.IntN(2) == 0
	if op.Rooted() {
		s.root = r.IntN(size)
	}
	return s
}

func (s spec) shown() spec {
	s.room = nil
	return s
}

func (s spec) hash(a, b int) uint32 {
	h := (s.salt + uint32(a)*0x9e3779b1 + uint32(b)) * 0x85ebca6b
	return h ^ h>>15
}

// share is the length of a rank's share; in an all-to-all, of what another sends it.
func (s spec) share(rank, from int) int {
	switch {
	case !s.unequal:
		return s.count
	case s.op != algorithms.AllToAll:
		from = 0
	case s.inPlace:
		rank, from = min(rank, from), max(rank, from)
	}
	return int(s.hash(rank, -from-1)) % (2*s.count + 1) * min(1, int(s.hash(from, -rank-99)%4))
}

func (s spec) shares(from int) []int {
	return series(s.size, func(rank int) int { return s.share(rank, from) })
}

// trial is a call that is ready to be made, and then checked.
type trial struct {
	call   func(context.Context, ...muster.Option) error
	verify func() error
}

const guardLen = 9

// expect returns a rank's source, and what its destination should become.
func expect[T muster.Element](s spec, a arithmetic[T], rank int) (src, want []T) {
	input := func(r, offset, n int) []T { return series(n, func(i int) T { return a.value(s.hash(r, offset+i)) }) }
	reduced := func(ranks, offset, n int) []T {
		return series(n, func(i int) (zero T) {
			if ranks == 0 {
				return zero
			}
			return a.reduce(series(ranks, func(r int) T { return a.value(s.hash(r, offset+i)) }))
		})
	}
	mine, before, all := s.share(rank, 0), add(s.shares(rank)[:rank]), add(s.shares(rank))
	switch s.op {
	case algorithms.Broadcast:
		return input(rank, 0, mine), input(s.root, 0, mine)
	case algorithms.AllReduce, algorithms.Reduce:
		return input(rank, 0, mine), reduced(s.size, 0, mine)
	case algorithms.Scan:
		return input(rank, 0, mine), reduced(rank+1, 0, mine)
	case algorithms.ExclusiveScan:
		return input(rank, 0, mine), reduced(rank, 0, mine)
	case algorithms.Gather, algorithms.AllGather:
		return input(rank, 0, mine), slices.Concat(series(s.size, func(r int) []T { return input(r, 0, s.share(r, 0)) })...)
	case algorithms.Scatter:
		return input(rank, 0, all), input(s.root, before, mine)
	case algorithms.ReduceScatter:
		return input(rank, 0, all), reduced(s.size, before, mine)
	case algorithms.AllToAll:
		return input(rank, 0, all), slices.Concat(series(s.size, func(r int) []T { return input(r, add(s.shares(r)[:rank]), s.share(rank, r)) })...)
	case algorithms.Transfer:
		return input(rank, 0, mine), input((rank+s.size-1)%s.size, 0, mine)
	}
	return nil, nil
}

// prepare lays both buffers out in one arena, between guards, and works out what the whole arena should become.
func prepare[T muster.Element](g *muster.Group, s spec, a arithmetic[T]) trial {
	input, want := expect(s, a, g.Rank())
	srcAt, dstAt := guardLen, 2*guardLen+len(input)
	if s.op == algorithms.Broadcast || s.inPlace && s.op != algorithms.Transfer {
		shift := s.op.InPlace(g.Rank(), algorithms.Shares{Counts: s.shares(0)})
		srcAt, dstAt = guardLen+max(0, shift), guardLen+max(0, -shift)
	}
	arena := slices.Repeat([]T{a.guard}, 3*guardLen+len(input)+len(want))
	if s.room != nil {
		copy(s.room[:len(raw(arena))], raw(arena))
		arena = unsafe.Slice((*T)(unsafe.Pointer(&s.room[0])), len(arena))
	}
	src, dst := arena[srcAt:][:len(input)], arena[dstAt:][:len(want)]
	copy(src, input)
	final := slices.Clone(arena)
	if s.op.Writes(g.Rank(), s.root) || s.op == algorithms.Transfer {
		copy(final[dstAt:], want)
	}
	hostDst, fetch := dst, func() error { return nil }
	if s.on != nil {
		var moved []T
		moved, fetch = moveTo(s.on, arena)
		src, dst = moved[srcAt:][:len(input)], moved[dstAt:][:len(want)]
	}
	var parts [][]T
	var sent muster.Work
	return trial{
		call: func(ctx context.Context, o ...muster.Option) (err error) {
			switch {
			case s.op == algorithms.Transfer:
				return errors.Join(
					muster.Send(ctx, g, src, (g.Rank()+1)%s.size, int(s.salt%3), append(slices.Clip(o), muster.Async(&sent))...),
					muster.Recv(ctx, g, dst, (g.Rank()+s.size-1)%s.size, int(s.salt%3), o...))
			case s.unknown && s.op == algorithms.Gather:
				parts, err = muster.GatherV(ctx, g, src, s.root, o...)
			case s.unknown:
				parts, err = muster.AllGatherV(ctx, g, src, o...)
			case s.unequal:
				err = callUnequal(ctx, g, s, dst, src, a.op, o)
			default:
				err = callEqual(ctx, g, s, dst, src, a.op, o)
			}
			return err
		},
		verify: func() (err error) {
			if s.op == algorithms.Transfer {
				err = sent.Wait()
			}
			if err = errors.Join(err, fetch()); parts != nil {
				err = errors.Join(err, equal(series(s.size, func(r int) int { return len(parts[r]) }), s.shares(0)))
				copy(hostDst, slices.Concat(parts...))
			}
			if err = errors.Join(err, equal(arena, final)); err != nil {
				return fmt.Errorf("%+v on %T: %w", s.shown(), a.guard, err)
			}
			return nil
		},
	}
}

func callEqual[T muster.Element](ctx context.Context, g *muster.Group, s spec, dst, src []T, op muster.Op, o []muster.Option) error {
	switch s.op {
	case algorithms.Broadcast:
		return muster.Broadcast(ctx, g, dst, s.root, o...)
	case algorithms.AllReduce:
		return muster.AllReduce(ctx, g, dst, src, op, o...)
	case algorithms.Reduce:
		return muster.Reduce(ctx, g, dst, src, op, s.root, o...)
	case algorithms.Scan:
		return muster.Scan(ctx, g, dst, src, op, o...)
	case algorithms.ExclusiveScan:
		return muster.ExclusiveScan(ctx, g, dst, src, op, o...)
	case algorithms.Gather:
		return muster.Gather(ctx, g, dst, src, s.root, o...)
	case algorithms.AllGather:
		return muster.AllGather(ctx, g, dst, src, o...)
	case algorithms.Scatter:
		return muster.Scatter(ctx, g, dst, src, s.root, o...)
	case algorithms.ReduceScatter:
		return muster.ReduceScatter(ctx, g, dst, src, op, o...)
	case algorithms.AllToAll:
		return muster.AllToAll(ctx, g, dst, src, o...)
	}
	return muster.Barrier(ctx, g, o...)
}

func callUnequal[T muster.Element](ctx context.Context, g *muster.Group, s spec, dst, src []T, op muster.Op, o []muster.Option) error {
	counts := s.shares(g.Rank())
	switch s.op {
	case algorithms.Gather:
		return muster.GatherVInto(ctx, g, dst, src, counts, s.root, o...)
	case algorithms.AllGather:
		return muster.AllGatherVInto(ctx, g, dst, src, counts, o...)
	case algorithms.Scatter:
		return muster.ScatterV(ctx, g, dst, src, counts, s.root, o...)
	case algorithms.ReduceScatter:
		return muster.ReduceScatterV(ctx, g, dst, src, counts, op, o...)
	}
	return muster.AllToAllV(ctx, g, dst, src, series(s.size, func(from int) int { return s.share(g.Rank(), from) }), counts, o...)
}

// drawTrial picks an arithmetic. The last of them needs rank order.
func drawTrial(r *rand.Rand, g *muster.Group, s spec, ordered bool) trial {
	switch n := r.IntN(4); {
	case n == 0:
		return prepare(g, s, exactAvg)
	case n == 1:
		return prepare(g, s, roundedOnce)
	case n == 2 && ordered:
		return prepare(g, s, inRankOrder)
	}
	return prepare(g, s, wrappingSum)
}
