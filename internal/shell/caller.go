package shell

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster/muster/client"
	"github.com/muster/muster/messages"
)

// verdictWait is how long past a timeout the node has to say which ranks were missing.
const verdictWait = 5 * time.Second

// Caller makes calls through a node.
type Caller struct {
	*client.Client
	name    string
	timeout time.Duration
}

// Connect reaches a node. Calls match by name, unless that is empty. The timeout, unless zero, bounds each wait.
func Connect(ctx context.Context, config client.Config, name string, timeout time.Duration) (Caller, error) {
	c, err := dial(ctx, config, timeout)
	return Caller{c, name, timeout}, err
}

func (c Caller) call(ctx context.Context, m *messages.CollectiveRequest) (*messages.CollectiveResponse, error) {
	if m.Name = c.name; c.timeout > 0 {
		m.Timeout = durationpb.New(c.timeout)
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, time.Now().Add(c.timeout).Add(verdictWait))
		defer cancel()
	}
	response, err := c.Call(ctx, m)
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return nil, fmt.Errorf("the call is cancelled: %w", context.Cause(ctx))
	}
	return response, err
}

// Barrier returns once every rank has called it.
func (c Caller) Barrier(ctx context.Context) error {
	_, err := c.call(ctx, &messages.CollectiveRequest{Operation: messages.Operation_BARRIER})
	return err
}

// AllReduce combines every rank's numbers, element by element.
func (c Caller) AllReduce(ctx context.Context, n Numbers, reduction messages.Reduction) (Numbers, error) {
	response, err := c.call(ctx, &messages.CollectiveRequest{Operation: messages.Operation_ALL_REDUCE, Type: n.Type, Reduction: reduction, Data: n.data})
	return Numbers{n.Type, response.GetData()}, err
}

// Forfeit takes the place of a call whose input is bad. The other ranks then fail too, and do not pair their call with this rank's next.
func (c Caller) Forfeit(ctx context.Context, cause error) {
	_, _ = c.call(ctx, &messages.CollectiveRequest{Operation: messages.Operation_ALL_REDUCE, Refusal: cause.Error()})
}

// Gather returns every rank's text.
func (c Caller) Gather(ctx context.Context, text string) ([]string, error) {
	return c.gather(ctx, messages.Type_UINT8, []byte(text))
}

func (c Caller) gather(ctx context.Context, byteType messages.Type, own []byte) ([]string, error) {
	response, err := c.call(ctx, &messages.CollectiveRequest{Operation: messages.Operation_ALL_GATHER_V, Type: byteType, Data: own})
	if err != nil {
		return nil, err
	}
	parts, rest := make([]string, c.Size()), string(response.Data)
	for rank, count := range response.Counts {
		parts[rank], rest = rest[:count], rest[count:]
	}
	return parts, nil
}
