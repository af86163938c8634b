// Package transport gives members authenticated links: rings in shared memory on one
// host, and TCP otherwise, under TLS if it leaves the host. It knows nothing of collectives.
package transport

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/messages"
)

// handshakeTimeout is long enough for a starved peer, which is slow and not dead.
const handshakeTimeout = 10 * time.Second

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
	ID, Job    string
	Size       int
	Keys       *Keys
	Encryption Encryption
	Log        *slog.Logger
}

// Endpoint makes and takes authenticated connections, for gossip and for links.
type Endpoint struct {
	Identity
	gossip chan net.Conn
	// onLink answers a request for a link. It is set before the first Serve.
	onLink func(*Conn, *messages.Introduction) error

	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// NewEndpoint returns an endpoint that is not listening yet.
func NewEndpoint(id Identity) *Endpoint {
	e := &Endpoint{Identity: id, gossip: make(chan net.Conn)}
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
		for e.ctx.Err() == nil {
			socket, err := listener.Accept()
			if err == nil {
				e.tasks.Go(func() { e.serve(socket) })
			} else if !errors.Is(err, net.ErrClosed) {
				e.Log.Warn("cannot accept a connection", "error", err)
				e.pause(100 * time.Millisecond)
			}
		}
	})
}

func (e *Endpoint) pause(d time.Duration) {
	select {
	case <-e.ctx.Done():
	case <-time.After(d):
	}
}

func (e *Endpoint) serve(socket net.Conn) {
	var gossip *Conn
	err := limit(e.ctx, socket, func() error {
		c, intro, err := e.admit(socket)
		switch {
		case err != nil:
			return err
		case intro.Purpose == messages.Introduction_GOSSIP:
			gossip = c
			return c.answer(&messages.Answer{})
		case intro.Purpose == messages.Introduction_LINK && e.onLink != nil:
			return e.onLink(c, intro)
		default:
			return errors.New("unknown purpose")
		}
	})
	if err != nil {
		e.Log.Debug("turned a connection away", "from", socket.RemoteAddr(), "error", err)
	} else if gossip != nil {
		select {
		case e.gossip <- gossip:
		case <-e.ctx.Done():
			_ = socket.Close()
		}
	}
}

// limit runs a handshake, and closes the socket if that fails, takes too long or is cancelled.
func limit(ctx context.Context, socket net.Conn, handshake func() error) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { _ = socket.Close() })
	err := handshake()
	if !keep() && err != nil {
		return errors.New("it took the connection, and then said nothing")
	}
	if err != nil {
		_ = socket.Close()
	}
	return err
}

func (e *Endpoint) dial(ctx context.Context, dialer net.Dialer, network, address string, intro *messages.Introduction) (c *Conn, err error) {
	dialer.Timeout = handshakeTimeout
	socket, err := dialer.DialContext(ctx, network, address)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return nil, errno // Callers name the address.
	} else if err != nil {
		return nil, err
	}
	err = limit(ctx, socket, func() error {
		c, err = e.introduce(socket, intro)
		return err
	})
	return c, err
}

// DialGossip opens a stream for gossip.
func (e *Endpoint) DialGossip(ctx context.Context, address string) (net.Conn, error) {
	c, err := e.dial(ctx, net.Dialer{}, "tcp", address, &messages.Introduction{Purpose: messages.Introduction_GOSSIP})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// GossipStreams yields the streams that others open for gossip.
func (e *Endpoint) GossipStreams() <-chan net.Conn { return e.gossip }
