package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster/muster/internal/gateway"
	"github.com/muster/muster/messages"
)

var errNoContext = errors.New("muster: the context is nil")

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

// Status returns the node's current view, what each member is doing, and who is being waited for.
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
	wait := r.exchange(ctx, &messages.Parcel{Body: &messages.Parcel_StatusRequest{StatusRequest: m}}, nil)
	if failure := wait(func(got reply) { status = got.GetStatus() }); failure != nil {
		return nil, failure
	}
	return status, nil
}

func (r *rank) Start(ctx context.Context, m *messages.CollectiveRequest) func() (*messages.CollectiveResponse, *messages.CollectiveError) {
	c, m := (*Client)(r), cmp.Or(m, &messages.CollectiveRequest{})
	wait := c.exchange(ctx, &messages.Parcel{KnownView: c.view.GetNumber(), Body: &messages.Parcel_Request{Request: withoutData(ctx, m)}}, m.Data)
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
