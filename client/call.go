package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster/muster/internal/gateway"
	"github.com/muster/muster/internal/parcel"
	"github.com/muster/muster/messages"
)

// verdictWithin is how long the node's answer is waited for once a context has ended. It lists any missing ranks.
const verdictWithin = 90 * time.Millisecond

var errNoContext = errors.New("muster: the context is nil")

type reply struct {
	*messages.Parcel
	data parcel.Data
}

// Call makes one call on the node's rank. Its error is a *messages.CollectiveError.
// The context's deadline serves as the request's timeout.
func (c *Client) Call(ctx context.Context, request *messages.CollectiveRequest) (*messages.CollectiveResponse, error) {
	if ctx == nil {
		ctx, request = context.Background(), withoutData(context.Background(), cmp.Or(request, &messages.CollectiveRequest{}))
		request.Refusal = "the context is nil"
	}
	response, failure := (*rank)(c).Start(ctx, request)()
	if failure != nil {
		return nil, failure
	}
	return response, nil
}

// Status returns the view, what each member is doing, and who is being waited for.
// It lists up to so many finished calls of each group.
func (c *Client) Status(ctx context.Context, calls int) (*messages.Status, error) {
	if ctx == nil {
		return nil, errNoContext
	}
	return (*rank)(c).Status(ctx, &messages.StatusRequest{Calls: uint32(max(0, calls))})
}

// rank is a Client as a gateway.Rank.
type rank Client

func (r *rank) Status(ctx context.Context, m *messages.StatusRequest) (status *messages.Status, err error) {
	wait := (*Client)(r).exchange(ctx, &messages.Parcel{Body: &messages.Parcel_StatusRequest{StatusRequest: m}}, nil)
	if failure := wait(func(got reply) { status = got.GetStatus() }); failure != nil {
		return nil, failure
	}
	return status, nil
}

func (r *rank) Start(ctx context.Context, m *messages.CollectiveRequest) func() (*messages.CollectiveResponse, *messages.CollectiveError) {
	c, m := (*Client)(r), cmp.Or(m, &messages.CollectiveRequest{})
	wait := c.exchange(ctx, &messages.Parcel{Body: &messages.Parcel_Request{Request: withoutData(ctx, m)}}, m.Data)
	return func() (response *messages.CollectiveResponse, failure *messages.CollectiveError) {
		failure = wait(func(got reply) {
			data := got.data.Bytes
			if gateway.Overwrites(m, len(data)) {
				data = m.Data[:copy(m.Data, data)]
			} else if got.data.Shared() {
				data = bytes.Clone(data)
			}
			response = cmp.Or(got.GetResponse(), &messages.CollectiveResponse{})
			response.Data = gateway.Result(m, c.Rank(), data)
		})
		return response, failure
	}
}

// withoutData copies a request but for its data, and fits its timeout to the context.
func withoutData(ctx context.Context, m *messages.CollectiveRequest) *messages.CollectiveRequest {
	bare := &messages.CollectiveRequest{}
	m.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		bare.ProtoReflect().Set(field, value)
		return true
	})
	if bare.Data = nil; errors.Is(ctx.Err(), context.Canceled) {
		bare.Refusal = ctx.Err().Error() // Or the call might be done before the cancellation is read.
	} else if deadline, ok := ctx.Deadline(); ok && (m.Timeout == nil || time.Until(deadline) < m.Timeout.AsDuration()) {
		bare.Timeout = durationpb.New(max(0, time.Until(deadline)))
	}
	for _, text := range []*string{&bare.Name, &bare.Algorithm, &bare.Refusal} {
		*text = strings.ToValidUTF8(*text, "\ufffd") // Or protobuf would refuse the whole request.
	}
	return proto.CloneOf(bare) // It may be written after the call has returned.
}

// exchange sends a parcel. The function that it returns must be called: that waits, and has use called on a good reply.
func (c *Client) exchange(ctx context.Context, p *messages.Parcel, data []byte) func(use func(reply)) *messages.CollectiveError {
	replies := make(chan reply, 1)
	c.mu.Lock()
	ended := c.ended
	if ended == nil {
		c.lastID++
		p.Id, c.pending[c.lastID] = c.lastID, replies
		c.users.Add(1)
	}
	c.mu.Unlock()
	if ended != nil {
		return func(func(reply)) *messages.CollectiveError { return c.closedError() }
	}
	staged := c.conn.Stage(data)
	p.Overwrite = !staged.Lent() || p.GetRequest().GetInPlace()
	c.conn.Send(ctx, p, staged)
	return func(use func(reply)) *messages.CollectiveError {
		got, answered := c.await(ctx, p.Id, replies)
		if got.Parcel == nil && staged.Lent() {
			c.conn.Revoke(staged) // The node may still be reading, or writing.
		}
		if !answered {
			// The node's reply still comes, and may hold shared memory.
			go func() { c.finish(staged, <-replies) }()
			return c.contextError(ctx)
		}
		defer c.finish(staged, got)
		if got.Parcel == nil {
			return c.closedError()
		}
		if failure := got.GetError(); failure != nil && errors.Is(ctx.Err(), context.Canceled) {
			return c.contextError(ctx)
		} else if failure != nil {
			return failure
		}
		if got.Overwrite {
			use(reply{got.Parcel, staged})
		} else {
			use(got)
		}
		return nil
	}
}

func (c *Client) await(ctx context.Context, id uint64, replies <-chan reply) (got reply, answered bool) {
	select {
	case got = <-replies:
		return got, true
	case <-ctx.Done():
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		c.conn.Post(&messages.Parcel{Id: id, Body: &messages.Parcel_Cancel{Cancel: true}})
	}
	select {
	case got = <-replies:
		return got, true
	case <-time.After(verdictWithin):
		return got, false
	}
}

func (c *Client) finish(staged parcel.Data, got reply) {
	c.conn.Release(staged)
	c.conn.Return(got.data)
	c.users.Done()
}

func (c *Client) read() {
	for {
		p, err := c.conn.Receive()
		var data parcel.Data
		if err == nil {
			data, err = c.conn.Read(p)
		}
		if err != nil {
			c.end(fmt.Errorf("the connection has ended: %w", err))
			return
		}
		c.mu.Lock()
		if replies := c.pending[p.Id]; replies != nil {
			replies <- reply{p, data}
			delete(c.pending, p.Id)
		}
		c.mu.Unlock()
	}
}

// end closes the connection, and wakes every request.
func (c *Client) end(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = cmp.Or(c.ended, cause)
	c.conn.Close()
	for _, replies := range c.pending {
		close(replies)
	}
	clear(c.pending)
}

func (c *Client) closedError() *messages.CollectiveError {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &messages.CollectiveError{Code: messages.CollectiveError_CLOSED, Text: fmt.Sprintf("muster: request to the member at %q: %v", c.address, c.ended)}
}

func (c *Client) contextError(ctx context.Context) *messages.CollectiveError {
	return gateway.Describe(fmt.Errorf("muster: request to the member at %q: %w", c.address, ctx.Err()))
}
