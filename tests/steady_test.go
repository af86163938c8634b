package tests

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/muster/muster"
)

// evictionTime is longer than gossip takes to give up on a member that it cannot hear.
const evictionTime = 7 * time.Second

// sumSteadily makes checked calls until rank 0 is resumed. Rank 0 is late for each
// round, so the others are nearly always in a call.
var sumSteadily = newScenario("sum-steadily", func(ctx context.Context, g *muster.Group) error {
	dst, stop := make([]byte, 64<<10), []bool{false}
	for round := 0; !stop[0]; round++ {
		if g.Rank() == 0 {
			select {
			case <-cues:
				stop[0] = true
			case <-time.After(50 * time.Millisecond):
			}
		}
		if err := sumPayloads(ctx, g, dst); err != nil {
			return err
		}
		if err := muster.Broadcast(ctx, g, stop, 0); err != nil {
			return err
		}
		if round == 0 {
			fmt.Println("working at", g.Address())
		}
	}
	return nil
})

// awaitWork returns the ranks' addresses, once each has finished a round of sumSteadily.
func awaitWork(ranks []*process) (addresses []string) {
	for _, p := range ranks {
		p.t.Helper()
		addresses = append(addresses, p.expect(`^working at (\S+)\n`)[1])
	}
	return addresses
}

// finishWork asks for one more round, which fails if any rank has been evicted.
func finishWork(t *testing.T, ranks []*process) {
	t.Helper()
	ranks[0].resume()
	allSucceed(t, ranks)
}

// durationFrom lets whoever runs a long test say how long.
func durationFrom(t *testing.T, variable string, usual time.Duration) time.Duration {
	t.Helper()
	duration, err := time.ParseDuration(cmp.Or(os.Getenv(variable), usual.String()))
	must(t, err)
	return duration
}

func withRank(rank int) string { return fmt.Sprint("MUSTER_RANK=", rank) }
