package tests

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/muster/muster"
)

var lateReceiver = newScenario("late-receiver", func(ctx context.Context, g *muster.Group) error {
	buf := payload(g.Rank(), parameter("BYTES"))
	if g.Rank() == g.Size()-1 {
		time.Sleep(2 * time.Second)
	}
	if err := muster.Broadcast(ctx, g, buf, 0); err != nil {
		return err
	}
	return checkPayload(buf, 0)
})

func TestFastExitDoesNotFailALateReceiver(t *testing.T) {
	t.Parallel()
	overTransports(t, func(t *testing.T, transport string) {
		// A small buffer goes at once, and a large one waits for its receiver.
		small := startRanks(t, 3, transport, lateReceiver, with("BYTES", 64))
		large := startRanks(t, 3, transport, lateReceiver, with("BYTES", 8<<20))
		allSucceed(t, small)
		allSucceed(t, large)
	})
}

var unevenWork = newScenario("uneven-work", func(ctx context.Context, g *muster.Group) error {
	for range 10 {
		if err := sumPayloads(ctx, g, make([]byte, 64)); err != nil {
			return err
		}
	}
	if g.Rank() < 2 {
		return nil
	}
	pause()
	return reportLoss(sumPayloads(ctx, g, make([]byte, 64)))
})

func TestUnevenWorkSaysThatThePeersHaveLeft(t *testing.T) {
	t.Parallel()
	for _, peersExited := range []bool{true, false} {
		t.Run(fmt.Sprint("peersExited=", peersExited), func(t *testing.T) {
			overTransports(t, func(t *testing.T, transport string) {
				ranks := startRanks(t, 3, transport, unevenWork)
				lost := "0|1|0 1" // The first to leave is enough to fail the call.
				if peersExited {
					allSucceed(t, ranks[:2])
					lost = "0 1"
				}
				ranks[2].resume()
				allSucceed(t, ranks)
				ranks[2].expect(`^lost \[(` + lost + `)\]: muster: all-reduce #11: .*\bleft\b`)
			})
		})
	}
}
