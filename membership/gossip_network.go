package membership

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/muster/muster/internal/transport"
	"github.com/muster/muster/messages"
)

// gossipNetwork is a memberlist.Transport on the member's one port. Its streams pass
// the same handshake as links, so a wrong set-up gets a plain error.
type gossipNetwork struct {
	endpoint  *transport.Endpoint
	udp       *net.UDPConn
	advertise *net.TCPAddr
	packets   chan *memberlist.Packet
	streams   chan net.Conn

	ctx     context.Context
	stop    context.CancelFunc
	reading sync.WaitGroup
	// stamp starts each packet. It is zero until there is a view, and then its lineage.
	stamp atomic.Uint64
	// introducer is set for one that is no member, and so hears all.
	introducer bool
	// dialed holds a stream for memberlist's next dial of its address.
	dialed sync.Map
	// streamOnly yields the addresses of members that took a probe over TCP, having missed it over UDP.
	streamOnly chan string
}

func newGossipNetwork(e *transport.Endpoint, udp *net.UDPConn, advertise *net.TCPAddr, introducer bool) *gossipNetwork {
	n := &gossipNetwork{endpoint: e, udp: udp, advertise: advertise, introducer: introducer, packets: make(chan *memberlist.Packet)}
	n.streams, n.streamOnly = make(chan net.Conn), make(chan string, 1)
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.reading.Go(n.read)
	n.reading.Go(n.accept)
	return n
}

const stampSize = 8

// settle keeps this group's gossip apart from that of any other job on the same ports.
func (n *gossipNetwork) settle(view *messages.View) {
	n.stamp.Store(view.Lineage)
	n.endpoint.Settle(view)
}

// stream is a connection that is closed when gossip stops. memberlist would wait out its deadline.
type stream struct {
	net.Conn
	unwatch func() bool
}

func (n *gossipNetwork) watch(conn net.Conn) net.Conn {
	return &stream{conn, context.AfterFunc(n.ctx, func() { _ = conn.Close() })}
}

func (s *stream) Close() error {
	s.unwatch()
	return s.Conn.Close()
}

func (n *gossipNetwork) accept() {
	for {
		select {
		case conn := <-n.endpoint.GossipStreams():
			select {
			case n.streams <- n.watch(conn):
			case <-n.ctx.Done():
			}
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *gossipNetwork) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := n.endpoint.Dial(ctx, address, messages.Introduction_GOSSIP)
	if err != nil {
		return nil, err
	}
	return n.watch(conn), nil
}

func (n *gossipNetwork) read() {
	buffer := make([]byte, 64<<10)
	for {
		size, from, err := n.udp.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if stamp := binary.LittleEndian.Uint64(buffer); size > stampSize && (stamp == 0 || stamp == n.stamp.Load() || n.introducer) {
			select {
			case n.packets <- &memberlist.Packet{Buf: bytes.Clone(buffer[stampSize:size]), From: from, Timestamp: time.Now()}:
			case <-n.ctx.Done():
			}
		}
	}
}

// explain dials ahead of use, because memberlist turns a dial's error into text.
func (n *gossipNetwork) explain(address string, use func(address string) error) error {
	conn, err := n.dial(n.ctx, address)
	if err != nil {
		return err
	}
	if unused, ok := n.dialed.Swap(address, conn); ok {
		_ = unused.(net.Conn).Close()
	}
	err = use(address)
	if n.dialed.CompareAndDelete(address, conn) {
		_ = conn.Close()
	}
	return err
}

func (n *gossipNetwork) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	if conn, ok := n.dialed.LoadAndDelete(address); ok {
		return conn.(net.Conn), nil
	}
	ctx, cancel := context.WithTimeout(n.ctx, timeout)
	defer cancel()
	conn, err := n.dial(ctx, address)
	if isProbe := timeout <= maxProbeStretch*probeInterval; isProbe && err == nil {
		select {
		case n.streamOnly <- address:
		default:
		}
	}
	return conn, err
}

func (n *gossipNetwork) WriteTo(b []byte, address string) (time.Time, error) {
	to, err := netip.ParseAddrPort(n.endpoint.Reach(address))
	if err == nil {
		_, err = n.udp.WriteToUDPAddrPort(append(binary.LittleEndian.AppendUint64(nil, n.stamp.Load()), b...), to)
	}
	return time.Now(), err
}

func (n *gossipNetwork) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return n.advertise.IP, n.advertise.Port, nil
}

func (n *gossipNetwork) PacketCh() <-chan *memberlist.Packet { return n.packets }
func (n *gossipNetwork) StreamCh() <-chan net.Conn           { return n.streams }

func (n *gossipNetwork) Shutdown() error {
	n.stop()
	err := n.udp.Close()
	n.reading.Wait()
	return err
}
