package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/gateway"
	"github.com/muster/muster/internal/parcel"
	"github.com/muster/muster/messages"
)

// verdictWithin is how long the node's answer is waited for once a context has ended. It lists any missing ranks.
const verdictWithin = 90 * time.Millisecond

type reply struct {
	*messages.Parcel
	data parcel.Data
}

// connection matches a node's replies to requests. It outlasts views.
type connection struct {
	conn    *parcel.Conn
	address string
	welcome *messages.Welcome

	mu      sync.Mutex
	pending map[uint64]chan reply
	lastID  uint64
	ended   error // set once the connection has
	fronts  []*gateway.Front
	// users counts the reader and the requests, all of which may be touching shared memory.
	users sync.WaitGroup

	system    func() *actor.ActorSystem
	closeOnce sync.Once
}

// exchange sends a parcel. The function that it returns must be called: that waits, and has use called on a good reply.
func (c *connection) exchange(ctx context.Context, p *messages.Parcel, data []byte) func(use func(reply)) *messages.CollectiveError {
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
		got, answered := c.await(ctx, p, replies)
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
		if failure := got.GetError(); failure != nil && givenUp(ctx, p) {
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

// givenUp reports whether a request's context has ended in a way that the node does not know of. Only a call carries its deadline.
func givenUp(ctx context.Context, p *messages.Parcel) bool {
	return errors.Is(ctx.Err(), context.Canceled) || ctx.Err() != nil && p.GetRequest() == nil
}

func (c *connection) await(ctx context.Context, p *messages.Parcel, replies <-chan reply) (got reply, answered bool) {
	select {
	case got = <-replies:
		return got, true
	case <-ctx.Done():
	}
	if givenUp(ctx, p) {
		c.conn.Post(&messages.Parcel{Id: p.Id, Body: &messages.Parcel_Cancel{Cancel: true}})
	}
	select {
	case got = <-replies:
		return got, true
	case <-time.After(verdictWithin):
		return got, false
	}
}

func (c *connection) finish(staged parcel.Data, got reply) {
	c.conn.Release(staged)
	c.conn.Return(got.data)
	c.users.Done()
}

func (c *connection) read() {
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
func (c *connection) end(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = cmp.Or(c.ended, cause)
	c.conn.Close()
	for _, replies := range c.pending {
		close(replies)
	}
	clear(c.pending)
}

func (c *connection) closedError() *messages.CollectiveError {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &messages.CollectiveError{Code: messages.CollectiveError_CLOSED, Text: fmt.Sprintf("muster: request to the member at %q: %v", c.address, c.ended)}
}

func (c *connection) contextError(ctx context.Context) *messages.CollectiveError {
	return gateway.Describe(fmt.Errorf("muster: request to the member at %q: %w", c.address, ctx.Err()))
}
