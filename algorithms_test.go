package muster_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/sim"
)

// tinyChunk holds 8 elements of 4 bytes, which is the width of every partial result in these tests.
const tinyChunk, chunkLen = 32, 8

// eachAlgorithm calls f for each that can run on the group.
func eachAlgorithm(g *muster.Group, f func(*algorithms.Algorithm) error) error {
	for _, op := range algorithms.Operations() {
		for _, a := range algorithms.For(op) {
			if g.Size() == 1 && (op == algorithms.Transfer || strings.HasPrefix(a.Name, "hierarchical")) {
				continue
			}
			if err := f(a); err != nil {
				return fmt.Errorf("%v by %s: %w", op, a.Name, err)
			}
		}
	}
	return nil
}

func forcedSpec(r *rand.Rand, a *algorithms.Algorithm, size, count int) spec {
	s := drawSpec(r, a.Op, size, count)
	s.unequal = s.unequal && (a.Op != algorithms.AllToAll || a.Name == "pairwise")
	return s
}

func matchesTheReference(seed uint64) program {
	return func(ctx context.Context, g *muster.Group) error {
		r, p := rand.New(rand.NewPCG(seed, 1)), g.Size()
		return eachAlgorithm(g, func(a *algorithms.Algorithm) error {
			for _, count := range []int{0, 1, p - 1, p + 1, chunkLen - 1, chunkLen, chunkLen + 1, p*chunkLen - 1, p*chunkLen + 1, r.IntN(150)} {
				var stats muster.Stats
				trial := drawTrial(r, g, forcedSpec(r, a, p, count), a.Order >= algorithms.RankOrder)
				if err := trial.call(ctx, muster.Algorithm(a.Name), muster.Channels(r.IntN(4)), muster.Report(&stats)); err != nil {
					return err
				}
				if err := errors.Join(trial.verify(), equal([]string{stats.Algorithm, stats.ChosenBy}, []string{a.Name, "forced"})); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

func TestEveryAlgorithmMatchesTheReference(t *testing.T) {
	for seed, ranks := range []int{1, 2, 3, 4, 5, 7, 8, 11} {
		config := muster.Config{ChunkSize: tinyChunk, Hierarchy: interleaved(ranks), Rails: 1 + seed%3}
		_, err := sim.Run(sim.Config{Seed: uint64(seed), Ranks: ranks, RanksPerHost: 2, Member: config}, matchesTheReference(uint64(seed)))
		if err != nil {
			t.Fatalf("%d ranks: %v", ranks, err)
		}
	}
	overEachLink(t, 3, muster.Config{ChunkSize: tinyChunk, Hierarchy: interleaved(3), Rails: 2}, matchesTheReference(99))
}

func TestEveryAlgorithmOnBuffersLargerThanItsLinks(t *testing.T) {
	overEachLink(t, 3, muster.Config{Hierarchy: interleaved(3)}, func(ctx context.Context, g *muster.Group) error {
		r := rand.New(rand.NewPCG(5, 6))
		return eachAlgorithm(g, func(a *algorithms.Algorithm) error {
			// Small elements would make the reference the slow part.
			n := 300_001
			if a.Op.Shared() || a.Op.Reduces() {
				n /= 4
			}
			trial := prepare(g, forcedSpec(r, a, 3, n), arithmetic[complex128]{
				muster.Sum, func(h uint32) complex128 { return complex(float64(h), 1) }, add[complex128], -1,
			})
			return errors.Join(trial.call(ctx, muster.Algorithm(a.Name)), trial.verify())
		})
	})
}

// Whoever gets a result must get the right one, whoever cannot must say why, and the group must go on.
func TestEveryAlgorithmKeepsThePromisesWhenARankMisbehaves(t *testing.T) {
	const ranks = 5
	for name, upset := range map[string]func(ctx context.Context, s *spec) (context.Context, string){
		"another length": func(ctx context.Context, s *spec) (context.Context, string) {
			s.count++
			return ctx, "ranks disagree on count"
		},
		"a deadline at any moment": func(ctx context.Context, s *spec) (context.Context, string) {
			ctx, _ = sim.WithTimeout(ctx, time.Duration(s.salt%200)*time.Microsecond)
			return ctx, "timed out|deadline exceeded"
		},
		"a cancellation at any moment": func(ctx context.Context, s *spec) (context.Context, string) {
			ctx, _ = sim.WithTimeout(ctx, time.Duration(s.salt%200)*time.Microsecond)
			return cancelled{ctx}, "context canceled"
		},
	} {
		t.Run(name, func(t *testing.T) {
			failures := 0
			simulate(t, ranks, muster.Config{ChunkSize: tinyChunk, Hierarchy: interleaved(ranks), Rails: 2}, func(ctx context.Context, g *muster.Group) error {
				r := rand.New(rand.NewPCG(3, 4))
				return eachAlgorithm(g, func(a *algorithms.Algorithm) error {
					s := spec{op: a.Op, size: ranks, count: 90, salt: r.Uint32()}
					odd := s
					oddCtx, reasons := upset(ctx, &odd)
					if a.Op == algorithms.Transfer {
						return nil // Its trial is two calls.
					}
					culprit := r.IntN(ranks)
					trial := prepare(g, pick(g, culprit, odd, s), wrappingSum)
					err := trial.call(pick(g, culprit, oddCtx, ctx), muster.Algorithm(a.Name))
					if err == nil {
						return errors.Join(trial.verify(), stillWorks(ctx, g))
					}
					failures++
					if !slices.ContainsFunc(strings.Split(reasons, "|"), func(reason string) bool { return says(err, reason) == nil }) {
						return err
					}
					before := fmt.Sprint(trial.verify())
					return errors.Join(stillWorks(ctx, g), equal([]string{fmt.Sprint(trial.verify())}, []string{before}))
				})
			})
			if failures < 100 {
				t.Fatalf("only %d calls failed", failures)
			}
		})
	}
}

// cancelled reports its parent's deadline as a plain cancellation, which fails a call at once.
type cancelled struct{ context.Context }

func (c cancelled) Err() error {
	if c.Context.Err() != nil {
		return context.Canceled
	}
	return nil
}

func TestReproducibleBitsDependOnNothingButTheValues(t *testing.T) {
	const ranks, n = 6, 5000
	value := func(rank, i int) float32 {
		return float32(math.Sin(float64(rank*n+i)) * math.Pow(10, float64((rank+i)%7)))
	}
	want := series(n, func(i int) float32 { return add(series(ranks, func(rank int) float32 { return value(rank, i) })) })
	for _, config := range []muster.Config{{}, {ChunkSize: 100, Channels: 3, Hierarchy: interleaved(ranks)}} {
		everywhere(t, ranks, config, func(ctx context.Context, g *muster.Group) (err error) {
			src := series(n, func(i int) float32 { return value(g.Rank(), i) })
			for _, cut := range [][2]int{{0, n}, {7, 8}, {13, 100}, {1001, 4999}} {
				got := make([]float32, cut[1]-cut[0])
				err = errors.Join(err, muster.AllReduce(ctx, g, got, src[cut[0]:cut[1]], muster.Sum, muster.Reproducible()), equal(got, want[cut[0]:cut[1]]))
			}
			share, total, loose := make([]float32, 800), make([]float32, n), make([]float32, n)
			err = errors.Join(err,
				muster.ReduceScatter(ctx, g, share, src[:ranks*800], muster.Sum, muster.Reproducible()), equal(share, want[g.Rank()*800:][:800]),
				muster.Reduce(ctx, g, total, src, muster.Sum, 4, muster.Reproducible()), pick(g, 4, equal(total, want), nil),
				muster.Scan(ctx, g, total, src, muster.Sum, muster.Reproducible()), pick(g, 5, equal(total, want), nil),
				muster.AllReduce(ctx, g, loose, src, muster.Sum, muster.Algorithm("ring")))
			if slices.Equal(loose, want) {
				return errors.New("these values give the same bits in any order, so they prove nothing")
			}
			return errors.Join(err, says(muster.AllReduce(ctx, g, loose, src, muster.Sum, muster.Algorithm("ring"), muster.Reproducible()), "does not give reproducible bits"))
		})
	}
}

func TestAlgorithmsThatCannotRunACallSaySo(t *testing.T) {
	_, err := sim.Run(sim.Config{Ranks: 2}, func(ctx context.Context, g *muster.Group) error {
		data, ones := make([]uint32, 2), []int{1, 1}
		return errors.Join(
			says(sumOf[int](ctx, g, 1, muster.Algorithm("hierarchical")), "needs two groups or more"),
			says(muster.AllReduce(ctx, g, data, data, inRankOrder.op, muster.Algorithm("ring")), "does not keep rank order"),
			says(muster.AllToAllV(ctx, g, data, data, ones, ones, muster.Algorithm("bruck")), "do not know their lengths"),
			says(sumOf[int](ctx, g, 1, muster.Channels(65)), "channels is 65"),
			says(muster.AllReduce(ctx, g, ones, ones, inRankOrder.op), `reduction "compose" is for uint32, and the elements are int64`),
			says(muster.AllToAll(ctx, g, data[:1], data[:1]), "1 elements, which do not divide among 2 ranks"),
			says(muster.ReduceScatterV(ctx, g, data[:1], make([]uint32, 3), ones, muster.Sum), "src has 3 elements, and counts gives it 2"),
			stillWorks(ctx, g))
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAHierarchyCrossesBetweenHostsOnce(t *testing.T) {
	const n = 1 << 20
	_, err := sim.Run(sim.Config{Ranks: 8, Member: muster.Config{Hierarchy: [][]int{{0, 2, 4, 6}, {1, 3, 5, 7}}}}, func(ctx context.Context, g *muster.Group) error {
		var stats muster.Stats
		err := sumOf[float32](ctx, g, n, muster.Report(&stats))
		// Within the group a rank sends 3/4 of the buffer each way, and across it 1/4 in all.
		if want := 4 * n * 7 / 4; err != nil || stats.Algorithm != "hierarchical" || stats.BytesSent != want || stats.BytesReceived != want {
			return fmt.Errorf("%+v, %w", stats, err)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
