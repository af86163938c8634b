// Package transport gives members authenticated links: rings in shared memory on one
// host, and TCP otherwise, under TLS if it leaves the host. It knows nothing of collectives.
package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/muster/muster/messages"
)

const (
	// handshakeTimeout is long enough for a starved peer, which is slow and not dead.
	handshakeTimeout = 8 * time.Second
	// maxHandshakes is how many a listener has going at once. Further connections wait in its backlog.
	maxHandshakes = 1024
)

const errSilent = Refusal("it took the connection, and then said nothing")

// Encryption says which TCP connections use TLS.
type Encryption uint8

// The choices.
const (
	EncryptOffHost Encryption = iota
	EncryptAlways
	EncryptNever
)

// Identity is who a member is, to those that connect to it.
type Identity struct {
	ID, Job string
	// Launch tells apart jobs of one name.
	Launch string
	// SeedHost, if set, is where members that advertise loopback really are.
	SeedHost netip.Addr
	// MaxSize is zero for a group that is closed to newcomers.
	Size, MaxSize int
	Keys          *Keys
	Encryption    Encryption
	Log           *slog.Logger
}

// Endpoint makes and takes authenticated connections, for gossip and for links.
type Endpoint struct {
	Identity
	gossip, clients chan net.Conn
	// view is the newest that this member knows of.
	view atomic.Pointer[messages.View]
	// Running is set once anyone has said that the group has a view.
	Running atomic.Bool
	// Inviting is set while the group is open, and most of it is alive. Only then may it take in one who did not ask.
	Inviting atomic.Bool
	charter  charter
	// onLink answers a request for a link. It is set before the first Serve.
	onLink func(*Conn, *messages.Introduction) error

	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// NewEndpoint returns an endpoint that is not listening yet.
func NewEndpoint(id Identity) *Endpoint {
	e := &Endpoint{Identity: id, gossip: make(chan net.Conn), clients: make(chan net.Conn)}
	e.ctx, e.stop = context.WithCancel(context.Background())
	return e
}

// Close ends every listener and handshake.
func (e *Endpoint) Close() {
	e.stop()
	e.tasks.Wait()
}

// Serve takes connections from a listener, and closes it when the endpoint closes.
func (e *Endpoint) Serve(listener net.Listener) {
	e.tasks.Go(func() {
		<-e.ctx.Done()
		_ = listener.Close()
	})
	e.tasks.Go(func() {
		slots := make(chan struct{}, maxHandshakes)
		for e.ctx.Err() == nil {
			socket, err := listener.Accept()
			if err == nil {
				slots <- struct{}{}
				e.tasks.Go(func() {
					defer func() { <-slots }()
					e.serve(socket)
				})
			} else if !errors.Is(err, net.ErrClosed) {
				e.Log.Warn("cannot accept a connection", "error", e.explain(err))
				e.pause(100 * time.Millisecond)
			}
		}
	})
}

// Settle closes gossip to other groups, so that what is left of an old job cannot mix with a new one.
func (e *Endpoint) Settle(view *messages.View) {
	e.view.Store(view)
	e.Running.Store(true)
}

// Reach returns the address to use for one that a member advertises. A member on the
// seed's host may know itself only as loopback, if that is what the host's name resolves to.
func (e *Endpoint) Reach(address string) string {
	if at, err := netip.ParseAddrPort(address); err == nil && at.Addr().IsLoopback() && e.SeedHost.IsValid() {
		return netip.AddrPortFrom(e.SeedHost, at.Port()).String()
	}
	return address
}

// explain cuts an error down to its errno, since callers name the address.
func (e *Endpoint) explain(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	switch {
	case !ok:
		return err
	case errno == syscall.EMFILE:
		err = fmt.Errorf("%w: a member of a group of %d can need %d descriptors, and one more a peer for each further rail; raise `ulimit -n`", errno, e.Size, e.Size+spareFiles)
		e.Log.Warn("out of descriptors", "error", err) // A call may fail first with what a peer saw of this.
		return err
	}
	return errno
}

// spareFiles covers listeners, gossip and links that are being set up.
const spareFiles = 32

func (e *Endpoint) pause(d time.Duration) {
	select {
	case <-e.ctx.Done():
	case <-time.After(d):
	}
}

func (e *Endpoint) serve(socket net.Conn) {
	var taker chan net.Conn
	var conn *Conn
	err := limit(e.ctx, socket, func() error {
		c, intro, err := e.admit(socket)
		switch {
		case err != nil:
			return err
		case intro.Purpose == messages.Introduction_GOSSIP:
			conn, taker = c, e.gossip
		case intro.Purpose == messages.Introduction_FOUNDING:
			defer func() { _ = socket.Close() }()
		case e.onLink == nil:
			return errors.Join(errors.New("only gossip is served"), c.answer(&messages.Answer{Refusal: "it is a launcher, and no member"}))
		case intro.Purpose == messages.Introduction_CLIENT:
			conn, taker = c, e.clients
		default:
			return e.onLink(c, intro)
		}
		return c.answer(&messages.Answer{Running: e.Running.Load()})
	})
	if err != nil {
		e.Log.Debug("turned a connection away", "from", socket.RemoteAddr(), "error", err)
	} else if taker != nil {
		select {
		case taker <- conn.Conn:
		case <-e.ctx.Done():
			_ = socket.Close()
		}
	}
}

// limit runs a handshake, and closes the socket if that fails, takes too long or is cancelled.
func limit(ctx context.Context, socket net.Conn, handshake func() error) error {
	limited, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	keep := context.AfterFunc(limited, func() { _ = socket.Close() })
	err := handshake()
	if !keep() && err != nil {
		return cmp.Or(ctx.Err(), error(errSilent))
	}
	if err != nil {
		_ = socket.Close()
	}
	return err
}

func (e *Endpoint) dial(ctx context.Context, dialer net.Dialer, network, address string, intro *messages.Introduction) (c *Conn, err error) {
	dialer.Timeout = handshakeTimeout
	socket, err := dialer.DialContext(ctx, network, e.Reach(address))
	if err != nil {
		return nil, e.explain(err)
	}
	err = limit(ctx, socket, func() error {
		c, err = e.introduce(socket, intro)
		return err
	})
	return c, err
}

// Dial opens a connection for gossip, or for a client. An address that starts with @ is a local one.
func (e *Endpoint) Dial(ctx context.Context, address string, purpose messages.Introduction_Purpose) (net.Conn, error) {
	network := "tcp"
	if strings.HasPrefix(address, "@") {
		network = "unix"
	}
	c, err := e.dial(ctx, net.Dialer{}, network, address, &messages.Introduction{Purpose: purpose})
	if err != nil {
		return nil, err
	}
	return c.Conn, nil
}

// GossipStreams yields the connections that others open for gossip.
func (e *Endpoint) GossipStreams() <-chan net.Conn { return e.gossip }

// Clients yields the connections of clients.
func (e *Endpoint) Clients() <-chan net.Conn { return e.clients }

// LocalPrefix starts the address of each member's Unix socket, which is abstract and so leaves no file behind.
const LocalPrefix = "@muster/"

// LocalAddress returns where a member listens for others on its host.
func LocalAddress(member string) string { return LocalPrefix + member }
