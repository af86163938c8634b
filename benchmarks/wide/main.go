// Wide times the ways to call that the grid of benchmarks/peers leaves out: other types and
// reductions, in place, async, changing sizes, transfers and subgroups. Start it with muster run.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/muster/muster"
)

var ctx = context.Background()

// A way readies a call on so many bytes.
type way struct {
	name  string
	ready func(g *muster.Group, bytes int) func() error
}

func reduce[T muster.Element](size int, op muster.Op, inPlace bool) func(*muster.Group, int) func() error {
	return func(g *muster.Group, bytes int) func() error {
		src := slices.Repeat(make([]T, 1), bytes/size) // Unlike make, this touches the pages.
		dst := src
		if !inPlace {
			dst = slices.Clone(src)
		}
		return func() error { return muster.AllReduce(ctx, g, dst, src, op) }
	}
}

var ways = []way{
	{"float32 sum", reduce[float32](4, muster.Sum, false)},
	{"in place", reduce[float32](4, muster.Sum, true)},
	{"float64 max", reduce[float64](8, muster.Max, false)},
	{"bfloat16 avg", reduce[muster.BFloat16](2, muster.Avg, false)},
	{"int8 avg", reduce[int8](1, muster.Avg, false)},
	{"int64 avg", reduce[int64](8, muster.Avg, false)},
	{"complex64 prod", reduce[complex64](8, muster.Prod, false)},
	{"two sizes in turn", func(g *muster.Group, bytes int) func() error {
		data, shorter := slices.Repeat([]float32{0}, bytes/4), 0
		return func() error {
			shorter = 1 - shorter
			return muster.AllReduce(ctx, g, data[shorter:], data[shorter:], muster.Sum)
		}
	}},
	{"async, then wait", func(g *muster.Group, bytes int) func() error {
		data := slices.Repeat([]float32{0}, bytes/4)
		return func() error {
			var w muster.Work
			return errors.Join(muster.AllReduce(ctx, g, data, data, muster.Sum, muster.Async(&w)), w.Wait())
		}
	}},
	{"async, 8 at once", func(g *muster.Group, bytes int) func() error {
		data, works := slices.Repeat([]float32{0}, bytes/4), make([]muster.Work, 8)
		return func() (err error) {
			for i := range works {
				part := data[i*len(data)/8 : (i+1)*len(data)/8]
				err = errors.Join(err, muster.AllReduce(ctx, g, part, part, muster.Sum, muster.Async(&works[i])))
			}
			for i := range works {
				err = errors.Join(err, works[i].Wait())
			}
			return err
		}
	}},
	{"send and back", func(g *muster.Group, bytes int) func() error {
		data, peer := slices.Repeat([]byte{0}, bytes), g.Rank()^1
		return func() error {
			switch {
			case peer == g.Size():
				return nil
			case peer > g.Rank():
				return errors.Join(muster.Send(ctx, g, data, peer, 0), muster.Recv(ctx, g, data, peer, 0))
			}
			return errors.Join(muster.Recv(ctx, g, data, peer, 0), muster.Send(ctx, g, data, peer, 0))
		}
	}},
	{"split, call, close", func(g *muster.Group, bytes int) func() error {
		data := slices.Repeat([]float32{0}, bytes/4)
		return func() error {
			part, err := g.Split(ctx, 0, g.Rank())
			if err != nil {
				return err
			}
			return errors.Join(muster.AllReduce(ctx, part, data, data, muster.Sum), part.Close())
		}
	}},
}

// measure returns the median over batches of the slowest rank's microseconds a call.
func measure(g *muster.Group, call func() error, calls int) (float64, error) {
	times := make([]float64, 7)
	for i := range times {
		start := time.Now()
		for range calls {
			if err := call(); err != nil {
				return 0, err
			}
		}
		times[i] = time.Since(start).Seconds() * 1e6 / float64(calls)
	}
	err := muster.AllReduce(ctx, g, times, times, muster.Max)
	slices.Sort(times)
	return times[len(times)/2], err
}

func run(g *muster.Group) error {
	sizes := []int{200, 100_000, 10_000_000}
	table := fmt.Sprintf("%-20s%10d\n", "us, by bytes", sizes)
	for _, w := range ways {
		times := make([]float64, len(sizes))
		for i, bytes := range sizes {
			var err error
			if times[i], err = measure(g, w.ready(g, bytes), 2+20_000_000/(bytes+50_000)); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
		table += fmt.Sprintf("%-20s%10.2f\n", w.name, times)
	}
	if g.Rank() == 0 {
		fmt.Print(table)
	}
	return nil
}

func main() {
	g, err := muster.Join(ctx, muster.FromEnv())
	if err == nil {
		err = errors.Join(run(g), g.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}
