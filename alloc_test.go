package muster_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/sim"
)

// pulledChunk is the least that is read in place.
const pulledChunk = 16 << 10

func withAlloc[T muster.Element](g *muster.Group, n int, f func([]T) error) error {
	buffer, err := muster.Alloc[T](g, n)
	if err != nil {
		return err
	}
	return errors.Join(f(buffer), muster.Free(g, buffer))
}

// One rank keeps to ordinary slices.
func everyAlgorithmOnAlloc(seed uint64) program {
	return func(ctx context.Context, g *muster.Group) error {
		r := rand.New(rand.NewPCG(seed, 1))
		return withAlloc(g, 8<<20, func(room []byte) error {
			return eachAlgorithm(g, func(a *algorithms.Algorithm) (err error) {
				for _, inPlace := range []bool{false, true} {
					s := forcedSpec(r, a, g.Size(), 5001)
					if !a.Op.Shared() {
						s.count *= 5 // More chunks than the window holds.
					}
					s.room, s.inPlace, s.unknown = pick(g, 2, nil, room), inPlace, s.unknown && !inPlace
					trial := prepare(g, s, wrappingSum)
					err = errors.Join(err, trial.call(ctx, muster.Algorithm(a.Name)), trial.verify())
				}
				return err
			})
		})
	}
}

func TestEveryAlgorithmOnAllocBuffers(t *testing.T) {
	for seed, ranks := range []int{2, 4, 5} {
		var trace lineCounter
		config := muster.Config{ChunkSize: pulledChunk, Hierarchy: interleaved(ranks)}
		_, err := sim.Run(sim.Config{Seed: uint64(seed), Ranks: ranks, RanksPerHost: 4, Member: config, Trace: &trace}, everyAlgorithmOnAlloc(uint64(seed)))
		if err != nil || trace.pulled < 100 {
			t.Fatalf("%d ranks pulled %d chunks, %v", ranks, trace.pulled, err)
		}
	}
	live(t, 3, muster.Config{ChunkSize: pulledChunk, Hierarchy: interleaved(3)}, everyAlgorithmOnAlloc(9))
}

type lineCounter struct{ pulled int }

func (c *lineCounter) Write(line []byte) (int, error) {
	c.pulled += strings.Count(string(line), "gets PULLED")
	return len(line), nil
}

// Rank 1 stops inside its reduction, halfway through reading rank 0's buffer.
func TestAReaderThatWasStoppedNeverSucceedsWithALaterWrite(t *testing.T) {
	const n = pulledChunk / 4
	reading, rewritten := make(chan struct{}), make(chan struct{})
	live(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		return withAlloc(g, n, func(src []int32) error {
			stop, sawRewrite := func() {}, false
			op := muster.Custom("first", func(dst, a, _ []int32) {
				stop()
				copy(dst, a)
				sawRewrite = sawRewrite || dst[0] == -1
			})
			reduce := func(ctx context.Context) error {
				return muster.Reduce(ctx, g, make([]int32, n), src, op, 1, muster.Algorithm("star"))
			}
			// By the second barrier the buffer is mapped.
			if err := errors.Join(muster.Barrier(ctx, g), reduce(ctx), muster.Barrier(ctx, g), muster.Barrier(ctx, g)); err != nil {
				return err
			}
			doomed, cancel := context.WithCancel(ctx)
			defer cancel()
			if g.Rank() == 1 {
				stop = sync.OnceFunc(func() { close(reading); <-rewritten })
			} else {
				go func() { <-reading; cancel() }()
			}
			err := reduce(doomed)
			if g.Rank() == 0 {
				src[0] = -1
				close(rewritten)
			} else if !sawRewrite {
				return errors.New("the chunk was not read in place")
			}
			return errors.Join(says(err, "context canceled"), stillWorks(ctx, g))
		})
	})
}

// Each rank rewrites its buffers as soon as a call returns, and every other round frees them.
func TestAllocBuffersGiveRightSumsOrErrorsUnderFaults(t *testing.T) {
	const n = 6 * pulledChunk / 4
	succeeded, failed := 0, 0
	for seed := uint64(0); seed < 120; seed += slowdown {
		kind := []sim.Kind{sim.Pause, sim.Crash, sim.Reset}[seed%3]
		fault := sim.Fault{Kind: kind, Processes: []int{1}, Frames: 40 + 3*int(seed), For: time.Second}
		if kind == sim.Reset {
			fault.Processes = []int{1, 2}
		}
		config := sim.Config{Seed: seed, Ranks: 3, Member: muster.Config{ChunkSize: pulledChunk}, Faults: []sim.Fault{fault}}
		_, err := sim.Run(config, func(ctx context.Context, g *muster.Group) (err error) {
			for pair := 0; pair < 4 && err == nil; pair++ {
				err = withAlloc(g, 2*n, func(both []int32) error {
					for round := range int32(3) {
						src, dst := both[:n], both[n*int(round%2):][:n]
						copy(src, slices.Repeat([]int32{round + 1}, n))
						hurried, cancel := sim.WithTimeout(ctx, time.Duration(seed*uint64(pair))*time.Microsecond)
						err := muster.AllReduce(pick(g, 0, context.Context(cancelled{hurried}), ctx), g, dst, src, muster.Sum)
						if cancel(); err != nil {
							failed++
						} else if succeeded++; slices.Min(dst) != 3*(round+1) || slices.Max(dst) != 3*(round+1) {
							return fmt.Errorf("round %d gave %d to %d", round, slices.Min(dst), slices.Max(dst))
						}
						copy(both, slices.Repeat([]int32{-1}, 2*n))
					}
					return nil
				})
			}
			return err
		})
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
	if succeeded < 10 || failed < 10 {
		t.Fatalf("%d calls succeeded, and %d failed", succeeded, failed)
	}
}

// There are more sends than a buffer has generation words.
func TestACancelledCallFailsNoOtherOnTheSameBuffer(t *testing.T) {
	const sends = 600
	_, err := sim.Run(sim.Config{Ranks: 2, RanksPerHost: 2}, func(ctx context.Context, g *muster.Group) error {
		return withAlloc(g, pulledChunk, func(data []byte) (err error) {
			// By the second barrier the buffer is mapped.
			if err := errors.Join(muster.Barrier(ctx, g), muster.Broadcast(ctx, g, data, 0), muster.Barrier(ctx, g), muster.Barrier(ctx, g)); err != nil {
				return err
			}
			if g.Rank() == 1 {
				err = muster.Barrier(ctx, g)
				for tag := 1; tag < sends; tag++ {
					err = errors.Join(err, muster.Recv(ctx, g, data, 0, tag))
				}
				return err
			}
			doomed, cancel := context.WithCancel(ctx)
			works := make([]muster.Work, sends)
			_ = muster.Send(doomed, g, data, 1, 0, muster.Async(&works[0]))
			for tag := 1; tag < sends; tag++ {
				_ = muster.Send(ctx, g, data, 1, tag, muster.Async(&works[tag]))
			}
			err = g.Store().Set(ctx, "all offered", nil)
			cancel()
			err = errors.Join(err, says(works[0].Wait(), "context canceled"), muster.Barrier(ctx, g))
			for tag := 1; tag < sends; tag++ {
				err = errors.Join(err, works[tag].Wait())
			}
			return err
		})
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAllocMistakesAreErrors(t *testing.T) {
	everywhere(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		_, negative := muster.Alloc[int](g, -1)
		_, vast := muster.Alloc[int](g, 1<<60)
		none, errNone := muster.Alloc[int](g, 0)
		buffer, err := muster.Alloc[int](g, 10)
		err = errors.Join(err, errNone, muster.Free(g, none), equal(buffer, make([]int, 10)),
			says(negative, "cannot have -1 elements"), says(vast, "cannot have"),
			says(muster.Free(g, buffer[1:]), "not one that Alloc returned"), says(muster.Free(g, make([]int, 1)), "not one that Alloc returned"))
		var work muster.Work
		if g.Rank() == 0 {
			err = errors.Join(err, muster.Recv(ctx, g, buffer, 1, 0, muster.Async(&work)),
				says(muster.Free(g, buffer), "has not finished"), muster.Barrier(ctx, g), work.Wait())
		} else {
			err = errors.Join(err, muster.Barrier(ctx, g), muster.Send(ctx, g, buffer, 0, 0))
		}
		err = errors.Join(err, g.Close())
		buffer[9] = 1
		return errors.Join(err, muster.Free(g, buffer), says(muster.Free(g, buffer), "has been freed"))
	})
}
