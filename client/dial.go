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
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/parcel"
	"github.com/muster/muster/internal/transport"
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

// Local returns the addresses of the members on this host, nodes and programs alike.
func Local() []string { return host.LocalMembers() }

// Dial connects to a node, and waits until that has joined its group. The client is in the node's current view.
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
	return &Client{connection: c, view: c.welcome.View}, nil
}

// localWait is how long a local member has to say whether it is a node.
const localWait = time.Second

// dialOnlyNode finds a node that listens only on the address that reaches other hosts.
func dialOnlyNode(ctx context.Context, config Config, none error) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, localWait)
	defer cancel()
	addresses := Local()
	found := make([]*connection, len(addresses))
	var dialing sync.WaitGroup
	for i, address := range addresses {
		local := config
		local.Address = address
		dialing.Go(func() { found[i], _ = dial(ctx, local) })
	}
	dialing.Wait()
	nodes := slices.DeleteFunc(slices.Clone(found), func(c *connection) bool { return c == nil || !c.welcome.Node })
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

func dial(ctx context.Context, config Config) (*connection, error) {
	shared, encryption, err := host.ParseLinks(cmp.Or(config.Transport, host.Variable("TRANSPORT")), cmp.Or(config.TLS, host.Variable("TLS")))
	if err != nil {
		return nil, err
	}
	connect := func(address string) (*connection, error) {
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

func greet(ctx context.Context, conn net.Conn, address string) (*connection, error) {
	c := &connection{conn: parcel.New(conn), address: address, pending: make(map[uint64]chan reply)}
	keep := context.AfterFunc(ctx, c.conn.Close)
	p, err := c.conn.Receive()
	switch c.welcome = p.GetWelcome(); {
	case !keep():
		err = fmt.Errorf("it is still waiting for its group, or for a place in it: %w", context.Cause(ctx))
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
