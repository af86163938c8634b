package transport

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

// Network is the real env.Network. Links are set up on goroutines of their own,
// and then belong to the executor.
type Network struct {
	*Poller
	endpoint *Endpoint
	self     *messages.Member
	// post runs a function on the executor, unless that has closed.
	post      func(func()) bool
	listeners []net.Listener

	links  map[linkKey]*link
	accept func(from string, rail int, l env.Link) env.LinkHandler

	mu     sync.Mutex
	claims map[linkKey]claim
}

type linkKey struct {
	member string
	rail   int
}

// claim settles which connection becomes the link when two members dial at once.
type claim uint8

const (
	unclaimed claim = iota
	dialing
	connected
)

// NewNetwork returns a network that will serve the listeners once Listen is called.
func NewNetwork(e *Endpoint, p *Poller, self *messages.Member, post func(func()) bool, listeners ...net.Listener) *Network {
	n := &Network{
		Poller: p, endpoint: e, self: self, post: post, listeners: listeners,
		links: make(map[linkKey]*link), claims: make(map[linkKey]claim),
	}
	e.onLink = n.answerLink
	return n
}

// Listen implements env.Network.
func (n *Network) Listen(accept func(from string, rail int, l env.Link) env.LinkHandler) {
	n.accept = accept
	for _, listener := range n.listeners {
		n.endpoint.Serve(listener)
	}
}

// Close closes every link. It is called on the executor.
func (n *Network) Close() {
	for _, l := range n.links {
		l.Close(net.ErrClosed)
	}
	n.Poller.Close()
}

// Open implements env.Network.
func (n *Network) Open(to *messages.Member, rail int, h env.LinkHandler) env.Link {
	l := n.newLink(linkKey{to.Id, rail})
	l.handler = h
	n.endpoint.tasks.Go(func() {
		if c, err := n.connect(l.key, to); c != nil || err != nil {
			n.deliver(c, func() { n.attach(l, c, err) })
		}
	})
	return l
}

func (n *Network) newLink(key linkKey) *link {
	l := &link{network: n, key: key}
	n.links[key] = l
	return l
}

func (n *Network) deliver(c carrier, f func()) {
	if !n.post(f) && c != nil {
		c.close()
	}
}

func (n *Network) attach(l *link, c carrier, err error) {
	if successor := n.links[l.key]; successor != nil && err == nil {
		l = successor // One that was opened while a dial for the last was under way counts on that dial.
	}
	switch {
	case err != nil && l.carrier == nil:
		l.Close(err)
	case err != nil:
	case l.closed || l.carrier != nil:
		c.close()
		if n.links[l.key] == nil {
			n.unclaim(l.key)
		}
	default:
		l.carrier = c
		n.swapClaim(l.key, connected, notConnected)
		c.start(l)
		l.markDirty()
	}
}

// swapClaim moves a claim to a new state if allowed agrees, and reports whether it did.
func (n *Network) swapClaim(key linkKey, to claim, allowed func(claim) bool) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !allowed(n.claims[key]) {
		return false
	}
	n.claims[key] = to
	return true
}

func (n *Network) unclaim(key linkKey) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.claims, key)
}

func notConnected(c claim) bool { return c != connected }

// connect dials until the link exists. It returns nothing if the peer's dial made it.
func (n *Network) connect(key linkKey, to *messages.Member) (carrier, error) {
	deadline := time.Now().Add(handshakeTimeout)
	intro := &messages.Introduction{Purpose: messages.Introduction_LINK, To: to.Id, Rail: int32(key.rail)}
	for wait := time.Millisecond; n.swapClaim(key, dialing, notConnected); wait *= 2 {
		c, err := n.dial(to, intro)
		if err == nil {
			n.swapClaim(key, connected, notConnected)
			return c, nil
		}
		if !errors.Is(err, errCrossed) || time.Now().After(deadline) {
			if n.swapClaim(key, unclaimed, notConnected) {
				return nil, fmt.Errorf("%w at %s: %w", env.ErrUnreachable, to.Address, err)
			}
			break
		}
		n.endpoint.pause(wait)
	}
	return nil, nil
}

// dial tries shared memory where that may work, and TCP otherwise.
func (n *Network) dial(to *messages.Member, intro *messages.Introduction) (carrier, error) {
	rail := int(intro.Rail)
	if n.self.SharedMemory && to.SharedMemory && n.self.Host == to.Host {
		c, err := n.dialRings(intro)
		if err == nil || errors.Is(err, errCrossed) {
			return c, err
		}
		if errors.Is(err, syscall.EMFILE) { // TCP needs descriptors too, and the peer may have seen the link close.
			return nil, n.endpoint.explain(err)
		}
		if !errors.Is(err, syscall.ECONNREFUSED) { // That one has exited, as TCP will confirm.
			n.endpoint.Log.Info("no shared memory with a member on this host; trying TCP", "member", to.Address, "error", err)
		}
	}
	var dialer net.Dialer
	address := to.Address
	if ip := railIP(to, rail); ip != nil {
		_, port, _ := net.SplitHostPort(address)
		address = net.JoinHostPort(ip.String(), port)
		if own := railIP(n.self, rail); own != nil {
			dialer.LocalAddr = &net.TCPAddr{IP: own}
		}
	}
	conn, err := n.endpoint.dial(n.endpoint.ctx, dialer, "tcp", address, intro)
	if err != nil {
		return nil, err
	}
	c, err := newSocket(conn)
	return c, n.endpoint.explain(err)
}

func railIP(m *messages.Member, rail int) net.IP {
	if len(m.RailIps) == 0 {
		return nil
	}
	return m.RailIps[rail%len(m.RailIps)]
}

// answerLink takes a link that a peer has dialed, unless this member's own dial wins.
func (n *Network) answerLink(conn *Conn, intro *messages.Introduction) error {
	key := linkKey{intro.From, int(intro.Rail)}
	var held claim
	yields := func(c claim) bool {
		held = c
		return c == unclaimed || c == dialing && key.member < n.self.Id
	}
	if !n.swapClaim(key, connected, yields) {
		stale := held == connected && intro.Replaces
		if stale {
			n.post(func() {
				if l := n.links[key]; l != nil && l.carrier != nil {
					l.Close(errHungUp)
				}
			})
		}
		return errors.Join(errCrossed, conn.answer(&messages.Answer{Crossed: true, Connected: held == connected && !stale}))
	}
	c, err := n.complete(conn)
	n.deliver(c, func() { n.adopt(key, c, n.endpoint.explain(err)) })
	return err
}

func (n *Network) complete(conn *Conn) (carrier, error) {
	if err := conn.answer(&messages.Answer{}); err != nil {
		return nil, err
	}
	if local, ok := conn.socket.(*net.UnixConn); ok {
		return n.acceptRings(local)
	}
	return newSocket(conn)
}

func (n *Network) adopt(key linkKey, c carrier, err error) {
	l := n.links[key]
	if l == nil {
		l = n.newLink(key)
		// The dialer sees only a closed link, so a lack of descriptors must be reported here.
		if err == nil || errors.Is(err, syscall.EMFILE) {
			l.handler = n.accept(key.member, key.rail, l)
		}
		if l.handler == nil {
			l.forget()
		}
	}
	n.attach(l, c, err)
}
