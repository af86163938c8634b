//go:build !race

package muster_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/muster/muster"
)

const slowdown = 1

// Under the race detector sync.Pool drops objects on purpose, hence the build tag.
func TestAWarmAllReduceAllocatesNothing(t *testing.T) {
	for i := range 4 {
		n, transport := []int{16, 300_000}[i%2], []string{"shm", "tcp"}[i/2]
		live(t, 2, muster.Config{Transport: transport}, func(ctx context.Context, g *muster.Group) (err error) {
			data := make([]float32, n)
			// Gossip allocates on goroutines of its own, most of all just after Join, so look for one quiet batch.
			least := []uint64{1}
			for batch := 0; batch < 2000 && least[0] > 0 && err == nil; batch++ {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				for i := 0; i < 10 && err == nil; i++ {
					err = muster.AllReduce(ctx, g, data, data, muster.Sum)
				}
				runtime.ReadMemStats(&after)
				least[0] = after.Mallocs - before.Mallocs
				err = errors.Join(err, muster.AllReduce(ctx, g, least, least, muster.Min))
			}
			if least[0] > 0 {
				err = errors.Join(err, fmt.Errorf("10 calls on %d elements over %s made %d allocations", n, transport, least[0]))
			}
			return err
		})
	}
}
