// Actors makes collective calls as messages from the program's own actor to a node.
// Start three nodes, and a copy of this program for each:
//
//	for port in 7001 7002 7003; do
//		muster --size 3 --seeds 127.0.0.1:7001 --listen 127.0.0.1:$port &
//	done
//
// Once they have printed their ready lines:
//
//	for port in 7001 7002 7003; do
//		MUSTER_NODE=127.0.0.1:$port go run ./examples/actors &
//	done
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/client"
	"github.com/muster/muster/messages"
)

// worker sends its requests to the node one at a time, and prints each reply.
type worker struct {
	node     *actor.PID
	rank     int
	requests []*messages.CollectiveRequest
	done     chan<- error
}

func (w *worker) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		w.sendNext(ctx)
	case *messages.CollectiveResponse:
		fmt.Printf("rank %d: %v gave %v\n", w.rank, w.requests[0].Operation, m.Data)
		w.requests = w.requests[1:]
		w.sendNext(ctx)
	case *messages.CollectiveError:
		w.done <- m
	}
}

func (w *worker) sendNext(ctx actor.Context) {
	if len(w.requests) == 0 {
		w.done <- nil
		return
	}
	ctx.Request(w.node, w.requests[0])
}

// requests holds elements of one byte. Wider ones are little-endian.
func requests(rank int) []*messages.CollectiveRequest {
	return []*messages.CollectiveRequest{
		{Operation: messages.Operation_ALL_REDUCE, Type: messages.Type_UINT8, Reduction: messages.Reduction_SUM, Data: []byte{1, byte(rank)}},
		{Operation: messages.Operation_BROADCAST, Root: 0, Data: []byte{byte(42 + rank)}},
		{Operation: messages.Operation_GATHER_V, Root: 0, Data: bytes.Repeat([]byte{byte(rank)}, rank+1)},
		{Operation: messages.Operation_BARRIER},
	}
}

func main() {
	system := actor.NewActorSystem()
	node, err := client.Dial(context.Background(), client.Config{ActorSystem: system})
	if err != nil {
		log.Fatal(err)
	}
	done := make(chan error, 1)
	system.Root.Spawn(actor.PropsFromProducer(func() actor.Actor {
		return &worker{node: node.PID(), rank: node.Rank(), requests: requests(node.Rank()), done: done}
	}))
	if err := errors.Join(<-done, node.Close()); err != nil {
		log.Fatal(err)
	}
}
