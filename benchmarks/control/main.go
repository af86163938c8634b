// Control times the control collectives, as torch_control.py times PyTorch's:
//
//	muster run -n 4 -- go run ./benchmarks/control
//
// It prints the microseconds per call on the slowest rank, as the median of 5 batches.
// Each call has a fresh key, and the time includes freeing it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/control"
)

const (
	root      = 0
	batches   = 5
	valueSize = 64
)

var names = []string{"barrier", "broadcast", "gather", "scatter", "all-gather", "all-sum"}

type benchmark struct {
	group  *muster.Group
	c      *control.Collectives
	values [][]byte
	calls  int
}

func main() {
	calls := flag.Int("calls", 1000, "calls in each batch")
	flag.Parse()
	ctx := context.Background()
	g, err := muster.Join(ctx, muster.FromEnv())
	if err == nil {
		err = errors.Join(run(ctx, g, *calls), g.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, g *muster.Group, calls int) error {
	c, err := control.New(g.Store(), g.Rank(), g.Size())
	if err != nil {
		return err
	}
	b := benchmark{g, c, slices.Repeat([][]byte{make([]byte, valueSize)}, g.Size()), calls}
	for _, name := range names {
		seconds := make([]float64, 1+batches)
		for batch := range seconds {
			if seconds[batch], err = b.timeBatch(ctx, name, batch); err != nil {
				return err
			}
		}
		seconds = seconds[1:] // The first batch only warms up.
		slices.Sort(seconds)
		if g.Rank() == root {
			fmt.Printf("%-10s %8.1f us\n", name, seconds[batches/2]/float64(calls)*1e6)
		}
	}
	return nil
}

// timeBatch returns the seconds that the slowest rank took.
func (b benchmark) timeBatch(ctx context.Context, name string, batch int) (float64, error) {
	prefix := fmt.Sprintf("%s-%d-", name, batch)
	if err := b.c.Barrier(ctx, prefix+"start"); err != nil {
		return 0, err
	}
	start := time.Now()
	for i := range b.calls {
		if err := b.call(ctx, name, prefix+strconv.Itoa(i)); err != nil {
			return 0, err
		}
	}
	if err := b.c.Flush(ctx); err != nil {
		return 0, err
	}
	seconds := []float64{time.Since(start).Seconds()}
	err := muster.AllReduce(ctx, b.group, seconds, seconds, muster.Max)
	return seconds[0], err
}

func (b benchmark) call(ctx context.Context, name, key string) (err error) {
	isRoot, value := b.group.Rank() == root, b.values[0]
	switch {
	case name == "barrier":
		err = b.c.Barrier(ctx, key)
	case name == "broadcast" && isRoot:
		err = b.c.BroadcastSend(ctx, key, value)
	case name == "broadcast":
		_, err = b.c.BroadcastRecv(ctx, key)
	case name == "gather" && isRoot:
		_, err = b.c.GatherRecv(ctx, key, value)
	case name == "gather":
		err = b.c.GatherSend(ctx, key, value)
	case name == "scatter" && isRoot:
		_, err = b.c.ScatterSend(ctx, key, b.values)
	case name == "scatter":
		_, err = b.c.ScatterRecv(ctx, key)
	case name == "all-gather":
		_, err = b.c.AllGather(ctx, key, value)
	case name == "all-sum":
		_, err = b.c.AllSum(ctx, key, 1)
	}
	return err
}
