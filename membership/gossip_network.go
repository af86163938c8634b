package membership

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/muster/muster/internal/transport"
)

// gossipNetwork is a memberlist.Transport on the member's one port. Its streams pass
// the same handshake as links, so a wrong set-up gets a plain error.
type gossipNetwork struct {
	endpoint  *transport.Endpoint
	udp       *net.UDPConn
	advertise *net.TCPAddr
	packets   chan *memberlist.Packet

	ctx     context.Context
	stop    context.CancelFunc
	reading sync.WaitGroup
	// dialed holds a stream for memberlist's next dial of its address.
	dialed sync.Map
}

func newGossipNetwork(e *transport.Endpoint, udp *net.UDPConn, advertise *net.TCPAddr) *gossipNetwork {
	n := &gossipNetwork{endpoint: e, udp: udp, advertise: advertise, packets: make(chan *memberlist.Packet)}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.reading.Go(n.read)
	return n
}

func (n *gossipNetwork) read() {
	buffer := make([]byte, 64<<10)
	for {
		size, from, err := n.udp.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if size > 0 {
			select {
			case n.packets <- &memberlist.Packet{Buf: bytes.Clone(buffer[:size]), From: from, Timestamp: time.Now()}:
			case <-n.ctx.Done():
			}
		}
	}
}

// explain dials ahead of use, because memberlist turns a dial's error into text.
func (n *gossipNetwork) explain(address string, use func(address string) error) error {
	conn, err := n.endpoint.DialGossip(n.ctx, address)
	if err != nil {
		return err
	}
	defer context.AfterFunc(n.ctx, func() { _ = conn.Close() })()
	n.dialed.Store(address, conn)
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
	return n.endpoint.DialGossip(ctx, address)
}

func (n *gossipNetwork) WriteTo(b []byte, address string) (time.Time, error) {
	to, err := netip.ParseAddrPort(address)
	if err == nil {
		_, err = n.udp.WriteToUDPAddrPort(b, to)
	}
	return time.Now(), err
}

func (n *gossipNetwork) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return n.advertise.IP, n.advertise.Port, nil
}

func (n *gossipNetwork) PacketCh() <-chan *memberlist.Packet { return n.packets }
func (n *gossipNetwork) StreamCh() <-chan net.Conn           { return n.endpoint.GossipStreams() }

func (n *gossipNetwork) Shutdown() error {
	n.stop()
	err := n.udp.Close()
	n.reading.Wait()
	return err
}
