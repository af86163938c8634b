package gateway

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/kernels"
	"github.com/muster/muster/messages"
)

func TestTypesAndReductionsAreNumberedAsInTheKernels(t *testing.T) {
	for number, name := range messages.Type_name {
		if got := kernels.Type(number).String(); number > 0 && !strings.EqualFold(got, name) {
			t.Errorf("type %s is %s", name, got)
		}
	}
	for number, name := range messages.Reduction_name {
		if got := kernels.Op(number).String(); number > 0 && !strings.EqualFold(got, name) {
			t.Errorf("reduction %s is %s", name, got)
		}
	}
}

// pair returns the gateways of a real group of two, by rank.
func pair(f *testing.F) (gateways [2]*Gateway) {
	options := host.Options{Size: 2, Secret: "a secret for the tests", SharedMemory: true, Log: slog.New(slog.DiscardHandler)}
	seed, stop, err := host.Introduce(f.Context(), options)
	if err != nil {
		f.Fatal(err)
	}
	defer stop()
	options.Seeds = []string{seed}
	var joining sync.WaitGroup
	for range gateways {
		joining.Go(func() {
			world, err := host.Start(f.Context(), options)
			if err != nil {
				f.Error(err)
				return
			}
			g, err := actors.Join(f.Context(), world, actors.Config{JoinTimeout: time.Minute, CloseTimeout: time.Second, Log: options.Log})
			if err != nil {
				f.Error(err)
				return
			}
			f.Cleanup(func() { _ = g.Close() })
			gateways[g.Rank()] = NewHistory().GatewayOf(g)
		})
	}
	joining.Wait()
	return gateways
}

// FuzzRequest gives each of two ranks any request. Each must get a reply that can be sent, and no panic.
func FuzzRequest(f *testing.F) {
	for op := range messages.Operation_name {
		for _, counts := range [][]int64{nil, {1, 1}} {
			seed, _ := proto.Marshal(&messages.CollectiveRequest{
				Operation: messages.Operation(op), Type: messages.Type_INT16, Reduction: messages.Reduction_AVG,
				Data: make([]byte, 4), Counts: counts, RecvCounts: counts, Peer: 1,
			})
			f.Add(seed, []byte{})
		}
	}
	gateways := pair(f)
	f.Fuzz(func(t *testing.T, both, second []byte) {
		ctx, cancel := context.WithCancel(t.Context())
		defer time.AfterFunc(2*time.Millisecond, cancel).Stop() // Many never find their partner.
		defer cancel()
		requests := [2]*messages.CollectiveRequest{{}, {}}
		if proto.Unmarshal(both, requests[0]) != nil || proto.Unmarshal(append(both[:len(both):len(both)], second...), requests[1]) != nil {
			return
		}
		var waits []func() (*messages.CollectiveResponse, *messages.CollectiveError)
		for rank, m := range requests {
			if _, size := arguments(m, m.Data, rank, 2); size > 1<<20 {
				m.Operation = 0 // It is valid, and only slow.
			}
			waits = append(waits, gateways[rank].Start(ctx, m))
		}
		for _, wait := range waits {
			response, failure := wait()
			if _, err := proto.Marshal(failure); err != nil || (response == nil) == (failure == nil) || strings.Contains(failure.Error(), `panic: "`) {
				t.Fatalf("%v gave %v, %v (%v)", requests, response, failure, err)
			}
		}
		if gw := gateways[0]; gw.requests != 0 || gw.queued != 0 {
			t.Fatalf("%d requests and %d bytes stay reserved", gw.requests, gw.queued)
		}
	})
}
