// Package client reaches a running node from another process.
//
// A [Client] stands for the node's rank. Send it requests as actor messages through
// [Client.PID], or make them with [Client.Call]. Large data goes through shared memory
// when the node is on the same host.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/internal/gateway"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/parcel"
	"github.com/muster/muster/internal/transport"
	"github.com/muster/muster/messages"
)

// DefaultAddress is where a node listens unless it is told otherwise.
const DefaultAddress = "127.0.0.1:7946"

// Config says how to reach a node. The zero value suits a node that the same user started on this host.
type Config struct {
	// Address is the node's host:port, or one of [Local]. It defaults to MUSTER_NODE; then to
	// DefaultAddress; and if nothing listens there, to the node on this host, if there is just one.
	Address string
	// Secret defaults to MUSTER_SECRET or MUSTER_SECRET_FILE, and then to the one that the user's local members share.
	Secret string
	// Transport and TLS are as in muster.Config, and default to MUSTER_TRANSPORT and MUSTER_TLS.
	Transport, TLS string
	// ActorSystem is the system whose actors will send to PID. If nil, the client makes one.
	ActorSystem *actor.ActorSystem
}

// Client is a connection to one node. It is safe for concurrent use.
type Client struct {
	conn    *parcel.Conn
	address string
	welcome *messages.Welcome

	mu      sync.Mutex
	pending map[uint64]chan reply
	lastID  uint64
	ended   error // set once the connection has
	// users counts the reader and the requests, all of which may be touching shared memory.
	users sync.WaitGroup

	system    func() *actor.ActorSystem
	front     *gateway.Front
	closeOnce sync.Once
}

// Local returns the addresses of the members on this host, nodes and programs alike.
func Local() []string { return host.LocalMembers() }

// Dial connects to a node, and waits until that has joined its group.
func Dial(ctx context.Context, config Config) (*Client, error) {
	if ctx == nil {
		return nil, errNoContext
	}
	given := cmp.Or(strings.TrimSpace(config.Address), host.Variable("NODE"))
	config.Address = cmp.Or(given, DefaultAddress)
	c, err := dial(ctx, config)
	if given == "" && errors.Is(err, syscall.ECONNREFUSED) {
		c, err = dialOnlyNode(ctx, config, err)
	}
	if err != nil {
		return nil, fmt.Errorf("muster: cannot reach the member at %q: %w", config.Address, err)
	}
	c.system = sync.OnceValue(func() *actor.ActorSystem {
		if config.ActorSystem != nil {
			return config.ActorSystem
		}
		return actors.NewSystem()
	})
	c.users.Go(c.read)
	return c, nil
}

// localWait is how long a local member has to say whether it is a node.
const localWait = time.Second

// dialOnlyNode finds a node that listens only on the address that reaches other hosts.
func dialOnlyNode(ctx context.Context, config Config, none error) (*Client, error) {
	ctx, cancel := context.WithTimeout(ctx, localWait)
	defer cancel()
	addresses := Local()
	found := make([]*Client, len(addresses))
	var dialing sync.WaitGroup
	for i, address := range addresses {
		local := config
		local.Address = address
		dialing.Go(func() { found[i], _ = dial(ctx, local) })
	}
	dialing.Wait()
	nodes := slices.DeleteFunc(slices.Clone(found), func(c *Client) bool { return c == nil || !c.welcome.Node })
	for _, c := range found {
		if c != nil && (len(nodes) != 1 || c != nodes[0]) {
			c.conn.Close()
		}
	}
	switch len(nodes) {
	case 0:
		return nil, none
	case 1:
		return nodes[0], nil
	}
	return nil, fmt.Errorf("nothing listens there, and this host has %d other nodes; name one", len(nodes))
}

func dial(ctx context.Context, config Config) (*Client, error) {
	shared, encryption, err := host.ParseLinks(cmp.Or(config.Transport, host.Variable("TRANSPORT")), cmp.Or(config.TLS, host.Variable("TLS")))
	if err != nil {
		return nil, err
	}
	connect := func(address string) (*Client, error) {
		conn, err := host.DialMember(ctx, address, config.Secret, encryption)
		if err != nil {
			return nil, err
		}
		return greet(ctx, conn, config.Address)
	}
	c, err := connect(config.Address)
	if err != nil || !shared || c.welcome.Host != host.Key() || strings.HasPrefix(config.Address, transport.LocalPrefix) {
		return c, err
	}
	if local, err := connect(transport.LocalAddress(c.welcome.Member)); err == nil {
		c.conn.Close()
		return local, nil
	}
	return c, nil
}

func greet(ctx context.Context, conn net.Conn, address string) (*Client, error) {
	c := &Client{conn: parcel.New(conn), address: address, pending: make(map[uint64]chan reply)}
	keep := context.AfterFunc(ctx, c.conn.Close)
	p, err := c.conn.Receive()
	switch c.welcome = p.GetWelcome(); {
	case !keep():
		err = fmt.Errorf("it is still waiting for its group: %w", context.Cause(ctx))
	case err != nil:
		err = fmt.Errorf("it hung up before it had a group: %w", err)
	case c.welcome == nil:
		err = errors.New(p.GetError().Error())
	default:
		return c, nil
	}
	c.conn.Close()
	return nil, err
}

// Rank returns the node's rank.
func (c *Client) Rank() int { return int(c.welcome.Rank) }

// Size returns the number of ranks.
func (c *Client) Size() int { return int(c.welcome.Size) }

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
// group's order as they arrive.
func (c *Client) PID() *actor.PID {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.front == nil {
		c.front = gateway.Spawn(c.system(), (*rank)(c))
	}
	return c.front.PID
}

// Close hangs up. Calls that are unfinished are cancelled, and fail on the other ranks too.
func (c *Client) Close() error {
	c.closeOnce.Do(func() {
		c.end(errors.New("the client is closed"))
		c.users.Wait()
		c.conn.Free()
		c.mu.Lock()
		front := c.front
		c.mu.Unlock()
		if front != nil {
			front.Stop()
		}
	})
	return nil
}
