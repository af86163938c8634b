package gateway

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/messages"
)

// Rank is what an actor can front: a group in this process, or a connection to a node.
type Rank interface {
	// Start gives a request its place in the order, and returns a function that waits for the reply.
	Start(ctx context.Context, m *messages.CollectiveRequest) func() (*messages.CollectiveResponse, *messages.CollectiveError)
	Status(ctx context.Context, m *messages.StatusRequest) (*messages.Status, error)
}

// Front is the actor that takes requests for a rank. It lives in the system of those who
// send to it, since a reply can only be routed there. Requests start in the order in which
// they arrive, and are answered as they finish.
type Front struct {
	PID     *actor.PID
	system  *actor.ActorSystem
	rank    Rank
	waiting sync.WaitGroup
}

// Spawn starts the actor.
func Spawn(system *actor.ActorSystem, rank Rank) *Front {
	f := &Front{system: system, rank: rank}
	f.PID = system.Root.SpawnPrefix(actor.PropsFromProducer(func() actor.Actor { return f }), "muster")
	return f
}

// Stop answers every request, once the rank has closed, and ends the actor.
func (f *Front) Stop() {
	_ = f.system.Root.PoisonFuture(f.PID).Wait() // Stop would drop the requests that are queued.
	f.waiting.Wait()
}

// Receive implements actor.Actor.
func (f *Front) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *messages.CollectiveRequest:
		wait := f.rank.Start(context.Background(), m)
		f.answer(ctx.Sender(), func() proto.Message {
			response, failure := wait()
			if failure != nil {
				return failure
			}
			return response
		})
	case *messages.StatusRequest:
		f.answer(ctx.Sender(), func() proto.Message {
			status, err := f.rank.Status(context.Background(), m)
			if err != nil {
				return Describe(err)
			}
			return status
		})
	case actor.SystemMessage, actor.AutoReceiveMessage:
	default:
		f.answer(ctx.Sender(), func() proto.Message {
			return Describe(fmt.Errorf("muster: got a %T, and takes a *messages.CollectiveRequest or a *messages.StatusRequest", m))
		})
	}
}

func (f *Front) answer(to *actor.PID, reply func() proto.Message) {
	f.waiting.Go(func() {
		if m := reply(); to != nil {
			f.system.Root.Send(to, m)
		}
	})
}

// Start implements Rank.
func (gw *Gateway) Start(ctx context.Context, m *messages.CollectiveRequest) func() (*messages.CollectiveResponse, *messages.CollectiveError) {
	m = cmp.Or(m, &messages.CollectiveRequest{})
	if failure := gw.checkView(m); failure != nil {
		return func() (*messages.CollectiveResponse, *messages.CollectiveError) { return nil, failure }
	}
	c := gw.admit(m, uint64(len(m.Data)))
	c.allocate = func(size int) []byte {
		if Overwrites(m, size) {
			return m.Data
		}
		return make([]byte, size)
	}
	c.start(ctx, m.Data)
	return func() (*messages.CollectiveResponse, *messages.CollectiveError) {
		response, failure := c.wait()
		if response != nil {
			response.Data = Result(m, gw.group.Rank(), c.result)
		}
		return response, failure
	}
}

// Status implements Rank.
func (gw *Gateway) Status(ctx context.Context, m *messages.StatusRequest) (*messages.Status, error) {
	return gw.group.Status(ctx, m)
}

// Overwrites reports whether a result of some size may go in the request's own data.
func Overwrites(m *messages.CollectiveRequest, size int) bool {
	return m.InPlace && worksInPlace(m, len(m.Data), size)
}

func worksInPlace(m *messages.CollectiveRequest, data, result int) bool {
	return data == result && len(m.Counts) == 0 && !findsLengths(m)
}

// Result gives the root of a broadcast its own data, which need not travel back to it.
func Result(m *messages.CollectiveRequest, rank int, received []byte) []byte {
	if operations[m.Operation] == algorithms.Broadcast && int(m.Root) == rank {
		return m.Data
	}
	return received
}
