package shell

import (
	"cmp"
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
	Options
}

// Options are what every call of one command has in common.
type Options struct {
	// Name, unless empty, matches calls in place of their order.
	Name string
	// Timeout, unless zero, bounds each wait.
	Timeout time.Duration
	// InView, unless zero, is the only view in which calls may run.
	InView uint32
	// Warn hears of a call that is the first of a later view, and has nothing but its place to match by.
	Warn func(text string)
}

// Connect reaches a node, and waits until that has got as far as the view that the options name.
func Connect(ctx context.Context, config client.Config, options Options) (Caller, error) {
	ctx, cancel := within(ctx, options.Timeout)
	defer cancel()
	c, err := dial(ctx, config)
	for err == nil && c.View().Number < options.InView {
		if c, err = c.Next(ctx); err != nil {
			_ = c.Close()
			err = fmt.Errorf("the node is in view %d, and did not reach view %d: %w", c.View().Number, options.InView, cmp.Or(context.Cause(ctx), err))
		}
	}
	return Caller{c, options}, err
}

func (c Caller) call(ctx context.Context, m *messages.CollectiveRequest) (*messages.CollectiveResponse, error) {
	if m.Name, m.View = c.Name, c.InView; c.Timeout > 0 {
		m.Timeout = durationpb.New(c.Timeout)
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, time.Now().Add(c.Timeout).Add(verdictWait))
		defer cancel()
	}
	response, err := c.Call(ctx, m)
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return nil, fmt.Errorf("the call is cancelled: %w", context.Cause(ctx))
	}
	if response.GetSequence() == 1 && m.Name == "" && m.View == 0 && c.View().Number > 1 {
		c.Warn(fmt.Sprintf("this was the first call in view %d, as rank %d of %d; if the ranks' scripts can be out of step, use --view or --name",
			c.View().Number, c.Rank(), c.Size()))
	}
	return response, err
}

// ViewEnded reports whether a call failed in a way that a new view mends.
func ViewEnded(err error) bool {
	failure, _ := errors.AsType[*messages.CollectiveError](err)
	return failure.GetCode() == messages.CollectiveError_PEER_LOST || failure.GetCode() == messages.CollectiveError_VIEW_ENDED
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
