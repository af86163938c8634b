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
			// Gossip allocates on goroutines of its own, so take the quietest of several batches.
			least := ^uint64(0)
			for range 10 {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				for i := 0; i < 10 && err == nil; i++ {
					err = muster.AllReduce(ctx, g, data, data, muster.Sum)
				}
				runtime.ReadMemStats(&after)
				least = min(least, after.Mallocs-before.Mallocs)
			}
			if least > 0 {
				err = errors.Join(err, fmt.Errorf("10 calls on %d elements over %s made %d allocations", n, transport, least))
			}
			return err
		})
	}
}
