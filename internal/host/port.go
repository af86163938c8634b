package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"
)

// port is a member's one port, for TCP and UDP.
type port struct {
	streams   *net.TCPListener
	packets   *net.UDPConn
	advertise *net.TCPAddr
}

func (p *port) close() error { return errors.Join(p.streams.Close(), p.packets.Close()) }

func bind(ctx context.Context, o Options) (*port, error) {
	listen, err := net.ResolveTCPAddr("tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: %w", o.Listen, err)
	}
	reachable := listen.IP
	if reachable == nil || reachable.IsUnspecified() && o.Advertise == "" {
		if reachable, err = towardSeeds(ctx, o); err != nil {
			return nil, err
		}
	}
	if listen.IP == nil {
		listen.IP = reachable
	}
	if listen.IP.IsUnspecified() && reachable.IsLoopback() && o.Size > 1 && len(o.Seeds) == 0 {
		return nil, fmt.Errorf("listening on %s does not tell other hosts where this member is; give it seeds, or an address to advertise", o.Listen)
	}
	p, err := listenBoth(listen)
	if err != nil {
		return nil, err
	}
	p.advertise = &net.TCPAddr{IP: reachable, Port: p.streams.Addr().(*net.TCPAddr).Port}
	if o.Advertise != "" {
		if p.advertise, err = net.ResolveTCPAddr("tcp", o.Advertise); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot advertise %q: %w", o.Advertise, err), p.close())
		}
	}
	return p, nil
}

// listenBoth binds a port for TCP and UDP. A port that the kernel picks for one may be taken for the other.
func listenBoth(at *net.TCPAddr) (*port, error) {
	for tries := 0; ; tries++ {
		streams, err := net.ListenTCP("tcp", at)
		if err != nil {
			return nil, cannotListen(at, err)
		}
		packets, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(streams.Addr().(*net.TCPAddr).AddrPort()))
		if err == nil {
			return &port{streams: streams, packets: packets}, nil
		}
		_ = streams.Close()
		if at.Port != 0 || tries == 100 {
			return nil, cannotListen(at, err)
		}
	}
}

func cannotListen(at *net.TCPAddr, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("cannot listen on %v: %w; choose another address with MUSTER_LISTEN or Config.Listen", at, err)
}

// towardSeeds returns the local address that reaches a seed, waiting for one's name to
// resolve. With no seeds that is loopback. Connecting a UDP socket sends nothing.
func towardSeeds(ctx context.Context, o Options) (net.IP, error) {
	if len(o.Seeds) == 0 {
		return net.IPv4(127, 0, 0, 1), nil
	}
	var obstacle error
	for tries := 0; ; tries++ {
		for _, seed := range o.Seeds {
			conn, err := new(net.Dialer).DialContext(ctx, "udp", seed)
			if err == nil {
				return conn.LocalAddr().(*net.UDPAddr).IP, conn.Close()
			}
			if obstacle == nil || ctx.Err() == nil {
				obstacle = fmt.Errorf("seed %s: %w", seed, err)
			}
		}
		if tries%10 == 0 {
			o.Log.Info("waiting for a route to a seed", "obstacle", obstacle)
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", context.Cause(ctx), obstacle)
		case <-time.After(500 * time.Millisecond):
		}
	}
}
