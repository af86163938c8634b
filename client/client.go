// Package client reaches a running node from another process.
//
// A [Client] stands for the node's rank in one view. Send it requests as actor messages
// through [Client.PID], or make them with [Client.Call]. Large data goes through shared
// memory when the node is on the same host.
//
// When members are lost or join, the node goes on to a new view. Requests then fail with
// PEER_LOST or VIEW_ENDED, and [Client.Next] gives a client for that view.
package client

import (
	"context"
	"errors"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/gateway"
	"github.com/muster/muster/messages"
)

// Client makes calls through one node, in one view. It is safe for concurrent use.
type Client struct {
	*connection
	view  *messages.ViewSummary
	front *gateway.Front // guarded by mu
}

// Rank returns the node's rank in the client's view.
func (c *Client) Rank() int { return int(c.view.GetRank()) }

// Size returns the number of ranks in the client's view.
func (c *Client) Size() int { return len(c.view.GetMembers()) }

// View returns the client's view: its number, and for each member its previous rank and its last completed call.
func (c *Client) View() *messages.ViewSummary { return proto.CloneOf(c.view) }

// Next waits until the node is in a later view than c's, and returns a client for that view,
// with a PID of its own. The two share a connection and its memory. With an error it returns c.
//
// c stays in its view, so no request that was meant for that can pair with a call in the new one.
func (c *Client) Next(ctx context.Context) (*Client, error) {
	if ctx == nil {
		return c, errNoContext
	}
	next := &Client{connection: c.connection}
	wait := c.exchange(ctx, &messages.Parcel{KnownView: c.view.GetNumber(), Body: &messages.Parcel_Next{Next: true}}, nil)
	if failure := wait(func(got reply) { next.view = got.GetView() }); failure != nil {
		return c, failure
	}
	return next, nil
}

// Alloc returns zeroed memory that a node on this host reads with no copy, when a request's
// data starts there. With in_place it writes the result there too. The memory lasts until
// Free, and must not be touched afterwards. If a call on it ends with no word from the
// node, it is swapped for a private copy, and from then on travels like any other.
func (c *Client) Alloc(size int) []byte { return c.conn.Lend(max(0, size)) }

// Free gives back what Alloc returned.
func (c *Client) Free(data []byte) { c.conn.TakeBack(data) }

// ActorSystem returns the system from which to send to PID.
func (c *Client) ActorSystem() *actor.ActorSystem { return c.system() }

// PID returns an actor that takes a *messages.CollectiveRequest, and replies with a
// *messages.CollectiveResponse or a *messages.CollectiveError. It answers a
// *messages.StatusRequest with a *messages.Status. Requests take their places in the
// order of the client's view as they arrive.
func (c *Client) PID() *actor.PID {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.front == nil {
		c.front = gateway.Spawn(c.system(), (*rank)(c))
		c.fronts = append(c.fronts, c.front)
	}
	return c.front.PID
}

// Close hangs up, for the clients of earlier and later views too. Calls that are unfinished
// are cancelled, and fail on the other ranks.
func (c *Client) Close() error {
	c.closeOnce.Do(func() {
		c.end(errors.New("the client is closed"))
		c.users.Wait()
		c.conn.Free()
		c.mu.Lock()
		fronts := c.fronts
		c.mu.Unlock()
		for _, front := range fronts {
			front.Stop()
		}
	})
	return nil
}
