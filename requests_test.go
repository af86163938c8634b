package muster_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster/muster"
	"github.com/muster/muster/actors"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/gateway"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/messages"
)

type request = messages.CollectiveRequest

// door is an actor that takes requests, and the system to send them from.
type door interface {
	PID() *actor.PID
	ActorSystem() *actor.ActorSystem
}

func post(d door, message any) func() (*messages.CollectiveResponse, error) {
	future := d.ActorSystem().Root.RequestFuture(d.PID(), message, time.Minute)
	return func() (*messages.CollectiveResponse, error) {
		reply, err := future.Result()
		if failure, failed := reply.(*messages.CollectiveError); failed {
			return nil, failure
		}
		response, _ := reply.(*messages.CollectiveResponse)
		return response, err
	}
}

func dial(ctx context.Context, g *muster.Group, config client.Config) (*client.Client, error) {
	config.Address, config.Secret = g.Address(), testSecret
	return client.Dial(ctx, config)
}

// throughEachDoor reaches each rank in process, and as a client over each kind of connection.
func throughEachDoor(t *testing.T, ranks int, p func(ctx context.Context, g *muster.Group, d door) error) {
	t.Run("in process", func(t *testing.T) {
		live(t, ranks, muster.Config{ActorSystem: actors.NewSystem()}, func(ctx context.Context, g *muster.Group) error { return p(ctx, g, g) })
	})
	for name, config := range map[string]client.Config{"shm": {}, "tcp": {Transport: "tcp"}, "tls": {Transport: "tcp", TLS: "always"}} {
		t.Run(name, func(t *testing.T) {
			live(t, ranks, muster.Config{Serve: true}, func(ctx context.Context, g *muster.Group) error {
				c, err := dial(ctx, g, config)
				if err != nil {
					return err
				}
				return errors.Join(p(ctx, g, c), c.Close())
			})
		})
	}
}

func encode(values []int32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return data
}

func wide(counts []int) []int64 {
	return series(len(counts), func(i int) int64 { return int64(counts[i]) })
}

func requestFor(s spec, rank int) (m *request, want []byte) {
	src, result := expect(s, wrappingSum, rank)
	m = &request{Type: messages.Type_INT32, Reduction: messages.Reduction_SUM, Root: int32(s.root), InPlace: s.inPlace, Operation: map[algorithms.Operation]messages.Operation{
		algorithms.Barrier: messages.Operation_BARRIER, algorithms.Broadcast: messages.Operation_BROADCAST,
		algorithms.AllReduce: messages.Operation_ALL_REDUCE, algorithms.Reduce: messages.Operation_REDUCE,
		algorithms.Gather: messages.Operation_GATHER_V, algorithms.AllGather: messages.Operation_ALL_GATHER,
		algorithms.Scatter: messages.Operation_SCATTER, algorithms.ReduceScatter: messages.Operation_REDUCE_SCATTER,
		algorithms.AllToAll: messages.Operation_ALL_TO_ALL, algorithms.Scan: messages.Operation_SCAN,
		algorithms.ExclusiveScan: messages.Operation_EXCLUSIVE_SCAN, algorithms.Transfer: messages.Operation_SEND,
	}[s.op]}
	if s.op.Reads(rank, s.root) || s.op == algorithms.Transfer {
		m.Data = encode(src)
	} else {
		m.Count = int64(len(result))
	}
	if s.unequal && (!s.unknown || s.op != algorithms.Gather) {
		m.Counts = wide(s.shares(rank))
	}
	if s.unequal && s.op == algorithms.AllToAll {
		m.RecvCounts = wide(series(s.size, func(from int) int { return s.share(rank, from) }))
	}
	if s.op.Writes(rank, s.root) || s.op == algorithms.Broadcast || s.op == algorithms.Transfer {
		want = encode(result)
	}
	return m, want
}

func TestEveryCallWorksAsAMessage(t *testing.T) {
	throughEachDoor(t, 3, func(_ context.Context, g *muster.Group, d door) (err error) {
		r := rand.New(rand.NewPCG(1, 9))
		var checks []func() error
		for _, count := range []int{0, 2, 5, 9, 20_000, 20_000} {
			for _, op := range algorithms.Operations() {
				s := drawSpec(r, op, 3, count)
				m, want := requestFor(s, g.Rank())
				if op == algorithms.Transfer {
					m.Peer = int32(g.Rank()+1) % 3
					sent := post(d, m)
					checks = append(checks, func() error { _, err := sent(); return err })
					m = &request{Operation: messages.Operation_RECV, Type: m.Type, Peer: muster.AnySource, Count: int64(count)}
				}
				wait := post(d, m)
				checks = append(checks, func() error {
					response, err := wait()
					if err = errors.Join(err, equal(response.GetData(), want)); err != nil {
						return fmt.Errorf("%+v: %w", s, err)
					}
					return nil
				})
			}
		}
		for _, check := range checks {
			err = errors.Join(err, check())
		}
		return err
	})
}

func failsWith(wait func() (*messages.CollectiveResponse, error), code messages.CollectiveError_Code, ranks []int32, text string) error {
	_, err := wait()
	if failure, ok := errors.AsType[*messages.CollectiveError](err); !ok || failure.Code != code || !slices.Equal(failure.Ranks, ranks) {
		return fmt.Errorf("got %#v, want code %v and ranks %v", fmt.Sprint(failure.GetCode(), failure.GetRanks(), err), code, ranks)
	}
	return says(err, text)
}

func sumRequest(values ...int32) *request {
	return &request{Operation: messages.Operation_ALL_REDUCE, Type: messages.Type_INT32, Reduction: messages.Reduction_SUM, Data: encode(values)}
}

func TestErrorsAreMessagesTooAndKeepTheOrder(t *testing.T) {
	throughEachDoor(t, 2, func(ctx context.Context, g *muster.Group, d door) (err error) {
		for want, bad := range map[string]*request{
			"the request's operation is 99": {Operation: 99},
			"the request's type is 77":      {Operation: messages.Operation_GATHER, Type: 77},
			"needs a type and a reduction":  {Operation: messages.Operation_ALL_REDUCE},
			"no whole number of float32":    {Operation: messages.Operation_GATHER, Type: messages.Type_FLOAT32, Data: make([]byte, 70_001)},
			"root 2 is not a rank":          {Operation: messages.Operation_BROADCAST, Root: 2},
			"the result would have -1":      {Operation: messages.Operation_BROADCAST, Root: 1, Count: -1},
			"and the limit is 4294967296":   {Operation: messages.Operation_ALL_GATHER, Counts: []int64{1 << 62, 1 << 62}},
			"counts has 1 entries":          {Operation: messages.Operation_ALL_GATHER, Counts: []int64{0}},
			"ALL_REDUCE takes no counts":    {Operation: messages.Operation_ALL_REDUCE, Type: 4, Reduction: 1, Counts: []int64{0, 0}},
			"the timeout is -1s":            {Operation: messages.Operation_BARRIER, Timeout: durationpb.New(-time.Second)},
		} {
			if g.Rank() == 0 {
				err = errors.Join(err, failsWith(post(d, bad), messages.CollectiveError_INVALID, nil, want))
			} else {
				err = errors.Join(err, failsWith(post(d, sumRequest(1)), messages.CollectiveError_ABORTED, []int32{0}, "failed on rank 0"))
			}
		}
		err = errors.Join(err,
			failsWith(post(d, "hello"), messages.CollectiveError_INVALID, nil, "got a string"),
			failsWith(post(d, sumRequest(make([]int32, 1+g.Rank())...)), messages.CollectiveError_MISMATCH, []int32{0, 1}, "count: 1 on rank 0, 2 on rank 1"))
		if g.Rank() == 0 {
			alone := &request{Operation: messages.Operation_BARRIER, Name: "alone", Timeout: durationpb.New(10 * time.Millisecond)}
			return errors.Join(err, failsWith(post(d, alone), messages.CollectiveError_TIMEOUT, []int32{1}, `barrier "alone" #1 timed out`), stillWorks(ctx, g))
		}
		// A message and a function call are the same call.
		response, failure := post(d, sumRequest(slices.Repeat([]int32{1}, 3000)...))()
		return errors.Join(err, failure, equal(response.GetData(), encode(slices.Repeat([]int32{2}, 3000))))
	})
}

func TestTooManyRequestsAreRefusedAtOnce(t *testing.T) {
	live(t, 2, muster.Config{Serve: true}, func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 1 {
			return stillWorks(ctx, g)
		}
		c, err := dial(ctx, g, client.Config{})
		if err != nil {
			return err
		}
		never := &request{Operation: messages.Operation_RECV, Peer: 1}
		first := post(c, never)
		for range gateway.MaxRequests - 1 {
			c.ActorSystem().Root.Send(c.PID(), never)
		}
		err = failsWith(post(c, never), messages.CollectiveError_INVALID, nil, "4096 requests unanswered")
		return errors.Join(err, c.Close(), failsWith(first, messages.CollectiveError_CLOSED, nil, "the client is closed"), stillWorks(ctx, g))
	})
}

func TestDataOverTheLimitIsRefusedWithoutBeingSent(t *testing.T) {
	huge := untouched(t, 4<<30+1)
	throughEachDoor(t, 1, func(ctx context.Context, g *muster.Group, d door) error {
		err := failsWith(post(d, &request{Operation: messages.Operation_BROADCAST, Data: huge}), messages.CollectiveError_INVALID, nil, "data has 4294967297 bytes")
		_, next := post(d, sumRequest(1))()
		return errors.Join(err, next)
	})
}

func TestAClientsContextEndsItsCall(t *testing.T) {
	live(t, 2, muster.Config{Serve: true}, func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 1 {
			return errors.Join(failsAs[*muster.AbortError](sumOf[int32](ctx, g, 1<<20), "failed on rank 0"), stillWorks(ctx, g))
		}
		c, err := dial(ctx, g, client.Config{Transport: "tcp"})
		if err != nil {
			return err
		}
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		short, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		_, late := c.Call(short, &request{Operation: messages.Operation_BARRIER, Name: "alone"})
		_, abandoned := c.Call(cancelled, sumRequest(make([]int32, 1<<20)...))
		_, next := c.Call(ctx, sumRequest(slices.Repeat([]int32{1}, 3000)...))
		return errors.Join(failsAs[*messages.CollectiveError](late, ""), failsAs[*messages.CollectiveError](abandoned, ""), next, c.Close())
	})
}

func TestAProgramTellsClientsOnlyItsStatus(t *testing.T) {
	live(t, 1, muster.Config{Job: "train"}, func(ctx context.Context, g *muster.Group) error {
		c, err := dial(ctx, g, client.Config{})
		if err != nil {
			return err
		}
		_, refusal := c.Call(ctx, sumRequest(make([]int32, 100_000)...))
		status, err := c.Status(ctx, 1)
		return errors.Join(err, says(refusal, "tells clients only its status"), equal([]string{status.GetJob()}, []string{"train"}), c.Close())
	})
}

func TestARequestRunsOnlyInTheViewOfItsSender(t *testing.T) {
	const ended = messages.CollectiveError_VIEW_ENDED
	live(t, 3, muster.Config{Serve: true}, func(ctx context.Context, g *muster.Group) error {
		sub, err := g.Split(ctx, 0, -g.Rank())
		if err != nil || g.Rank() == 0 {
			return err
		}
		c, err := dial(ctx, g, client.Config{})
		if err != nil {
			return err
		}
		defer func() { _ = c.Close() }()
		short, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		_, early := c.Next(short)
		if err = errors.Join(says(early, "deadline exceeded"), failsWith(post(c, sumRequest(1)), messages.CollectiveError_PEER_LOST, []int32{0}, "left")); err != nil {
			return err
		}
		// The member's clients follow even a subgroup's Next.
		nextSub, err := sub.Next(ctx)
		if err != nil {
			return err
		}
		nextClient, err := c.Next(ctx)
		if err != nil {
			return err
		}
		pinned := func(view uint32) *request { return &request{Operation: messages.Operation_BARRIER, View: view} }
		err = errors.Join(
			failsWith(post(g, sumRequest(1)), ended, []int32{0}, "gone on to view 2, without rank 0"),
			failsWith(post(sub, sumRequest(1)), ended, []int32{2}, "without rank 2"),
			failsWith(post(c, sumRequest(make([]int32, 100_000)...)), ended, []int32{0}, "is for view 1"),
			failsWith(post(nextClient, pinned(1)), ended, []int32{0}, "is for view 1"),
			failsWith(post(c, pinned(2)), messages.CollectiveError_INVALID, nil, "is for view 2, and was sent in view 1"),
			failsWith(post(g, pinned(2)), messages.CollectiveError_INVALID, nil, "is for view 2, and was sent in view 1"))
		for _, d := range []door{nextClient, nextSub} {
			sum, failure := post(d, sumRequest(1))()
			err = errors.Join(err, failure, equal(sum.GetData(), encode([]int32{2})))
		}
		return err
	})
}

func TestOnlyTheActorsOfRecentViewsAreKept(t *testing.T) {
	live(t, 1, muster.Config{}, func(ctx context.Context, first *muster.Group) (err error) {
		pid, g := first.PID(), first
		for err == nil && g.View().Number <= gateway.KeptViews {
			g, err = g.Next(ctx)
		}
		err = errors.Join(err, failsWith(post(first, sumRequest(1)), messages.CollectiveError_VIEW_ENDED, nil, "gone on to view 65"))
		_, next := g.Next(ctx)
		_, running := g.ActorSystem().ProcessRegistry.Get(pid)
		return errors.Join(err, next, equal([]bool{running}, []bool{false}))
	})
}

func TestStatusNamesWhoHasNotCalledNext(t *testing.T) {
	live(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		for want := "ranks 0-1: view 1 is waiting for rank 2 to call Next"; g.Rank() == 2; time.Sleep(5 * time.Millisecond) {
			status, err := g.Status(ctx, 1)
			if err != nil || ctx.Err() != nil {
				return errors.Join(err, says(errors.New(shell.StatusText(status)), want))
			}
			if strings.Contains(shell.StatusText(status), want) {
				break
			}
		}
		g, err := g.Next(ctx)
		return errors.Join(err, stillWorks(ctx, g))
	})
}

func TestAClientsSharedMemoryIsOverwrittenOnlyInPlace(t *testing.T) {
	const n = 100_000
	of := func(value int32) []byte { return encode(slices.Repeat([]int32{value}, n)) }
	live(t, 2, muster.Config{Serve: true}, func(ctx context.Context, g *muster.Group) error {
		c, err := dial(ctx, g, client.Config{})
		if err != nil {
			return err
		}
		m := sumRequest()
		m.Data = c.Alloc(4 * n)
		defer c.Free(m.Data)
		sums := func(input []byte, want int32) error {
			copy(m.Data, of(1))
			response, err := c.Call(ctx, m)
			return errors.Join(err, equal(response.GetData(), of(want)), equal(m.Data, input))
		}
		err = sums(of(1), 2)
		m.InPlace = true
		err = errors.Join(err, sums(of(2), 2))
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		_, _ = c.Call(cancelled, m)
		return errors.Join(err, sums(of(2), 2), c.Close(), equal(m.Data, of(2)))
	})
}

func TestOneRequestsDeadlineLeavesAnotherAlone(t *testing.T) {
	live(t, 1, muster.Config{Serve: true}, func(ctx context.Context, g *muster.Group) error {
		c, err := dial(ctx, g, client.Config{Transport: "tcp"})
		if err != nil {
			return err
		}
		done := make(chan error)
		go func() {
			_, err := c.Call(ctx, &request{Operation: messages.Operation_BROADCAST, Data: make([]byte, 256<<20/slowdown)})
			done <- err
		}()
		for {
			short, cancel := context.WithTimeout(ctx, time.Microsecond)
			_, _ = c.Status(short, 1)
			cancel()
			select {
			case err := <-done:
				var none context.Context
				_, refusal := c.Call(none, sumRequest(1))
				return errors.Join(err, says(refusal, "the context is nil"), c.Close())
			default:
			}
		}
	})
}
