// Package gateway takes calls as protobuf requests, from a program's own actors or from
// clients in other processes, and gives them to the same group actor as the typed API does.
// It runs beside the executor, since it blocks on sockets and calls users' actors.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/parcel"
	"github.com/muster/muster/messages"
)

// A member holds at most this many unanswered requests for one group, with this much data and room for results.
const (
	MaxRequests = 4096
	MaxQueued   = 16 << 30
)

// Gateway makes calls on one group.
type Gateway struct {
	group   *actors.Group
	view    *messages.ViewSummary // with the group's own ranks
	history *History

	mu               sync.Mutex
	requests, queued int
}

// reserve counts more towards the limits, or says which would be passed.
func (gw *Gateway) reserve(requests, bytes int) error {
	gw.mu.Lock()
	defer gw.mu.Unlock()
	switch {
	case gw.requests+requests > MaxRequests:
		return fmt.Errorf("this member has %d requests unanswered, which is its limit", MaxRequests)
	case gw.queued+bytes > MaxQueued:
		return fmt.Errorf("this member's unanswered requests would hold over %d bytes, which is its limit", MaxQueued)
	}
	gw.requests, gw.queued = gw.requests+requests, gw.queued+bytes
	return nil
}

// call is a request on its way through the gateway.
type call struct {
	gateway *Gateway
	message *messages.CollectiveRequest
	// refusal, if set before start, is why the call cannot be made.
	refusal error
	// allocate gives room for the result. It may be called on the executor.
	allocate func(size int) []byte

	requests, bytes int // what is reserved
	cancel          context.CancelFunc
	work            actors.Work
	stats           actors.Stats
	result          []byte
	counts          []int
}

func (c *call) reserve(requests, bytes int) error {
	err := c.gateway.reserve(requests, bytes)
	if err == nil {
		c.requests, c.bytes = c.requests+requests, c.bytes+bytes
	}
	return err
}

// admit takes a request with so much data to come, or marks it as refused.
func (gw *Gateway) admit(m *messages.CollectiveRequest, size uint64) *call {
	c := &call{gateway: gw, message: m}
	if size > parcel.MaxData {
		c.refusal = fmt.Errorf("data has %d bytes, and the limit is %d", size, parcel.MaxData)
	} else {
		c.refusal = c.reserve(1, int(size))
	}
	return c
}

// start gives the call its place in the group's order.
func (c *call) start(ctx context.Context, data []byte) {
	g := c.gateway.group
	a, size := arguments(c.message, data, g.Rank(), g.Size())
	if a.Refusal = cmp.Or(c.refusal, a.Refusal); a.Refusal == nil {
		a.Refusal = c.reserve(0, max(0, size))
	}
	switch {
	case a.Refusal != nil:
	case size == unknownLength:
		a.Allocate = func(counts []int) ([]byte, error) {
			size := algorithms.Shares{Counts: counts}.Before(len(counts)) * a.Type.Size()
			if size > parcel.MaxData {
				return nil, fmt.Errorf("the result would have %d bytes, and the limit is %d", size, parcel.MaxData)
			}
			if err := c.reserve(0, size); err != nil {
				return nil, err
			}
			c.result, c.counts = c.allocate(size), slices.Clone(counts)
			return c.result, nil
		}
	default:
		c.result, c.counts = c.allocate(size), a.Counts
		a.Dst = c.result
	}
	if c.message.Timeout == nil {
		ctx, c.cancel = context.WithCancel(ctx)
	} else {
		ctx, c.cancel = context.WithTimeout(ctx, c.message.Timeout.AsDuration())
	}
	a.Work, a.Stats = &c.work, &c.stats
	g.Start(ctx, &actors.Request{Arguments: a})
}

// wait returns the reply. A response's data is c.result.
func (c *call) wait() (*messages.CollectiveResponse, *messages.CollectiveError) {
	err := c.work.Wait()
	c.cancel()
	_ = c.reserve(-c.requests, -c.bytes)
	if err != nil {
		return nil, Describe(err)
	}
	response := &messages.CollectiveResponse{Sequence: c.stats.Sequence, Algorithm: c.stats.Algorithm}
	switch c.message.Operation {
	case messages.Operation_RECV:
		response.Peer = int32(c.stats.Peer)
	case messages.Operation_GATHER_V, messages.Operation_ALL_GATHER_V:
		response.Counts = convert[int64](c.counts)
	}
	return response, nil
}

// Describe turns a call's error into a message.
func Describe(err error) *messages.CollectiveError {
	m := &messages.CollectiveError{Text: strings.ToValidUTF8(err.Error(), "?")}
	if e, ok := errors.AsType[*actors.MismatchError](err); ok {
		m.Code, m.Ranks, m.Field, m.Values = messages.CollectiveError_MISMATCH, convert[int32](e.Ranks), e.Field, e.Values
	} else if e, ok := errors.AsType[*actors.PeerLostError](err); ok {
		m.Code, m.Ranks = messages.CollectiveError_PEER_LOST, convert[int32](e.Ranks)
	} else if e, ok := errors.AsType[*actors.TimeoutError](err); ok {
		m.Code, m.Ranks = messages.CollectiveError_TIMEOUT, convert[int32](e.Missing)
	} else if e, ok := errors.AsType[*actors.AbortError](err); ok {
		m.Code, m.Ranks = messages.CollectiveError_ABORTED, []int32{int32(e.Rank)}
	} else {
		m.Code = codeOf(err)
	}
	return m
}

func codeOf(err error) messages.CollectiveError_Code {
	switch {
	case errors.Is(err, actors.ErrClosed):
		return messages.CollectiveError_CLOSED
	case errors.Is(err, context.DeadlineExceeded):
		return messages.CollectiveError_TIMEOUT
	case errors.Is(err, context.Canceled):
		return messages.CollectiveError_CANCELLED
	}
	return messages.CollectiveError_INVALID
}
