package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
)

// port is a member's one port, for TCP and UDP.
type port struct {
	streams   *net.TCPListener
	packets   *net.UDPConn
	rails     []net.Listener // on other addresses
	advertise *net.TCPAddr
	// seedHost is set if the seed is on another host.
	seedHost netip.Addr
}

func (p *port) close() error {
	err := errors.Join(p.streams.Close(), p.packets.Close())
	for _, listener := range p.rails {
		err = errors.Join(err, listener.Close())
	}
	return err
}

func bind(ctx context.Context, o Options) (*port, error) {
	listen, err := net.ResolveTCPAddr("tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: %w", o.Listen, err)
	}
	reachable, seedHost := listen.IP, netip.Addr{}
	if reachable == nil || !reachable.IsLoopback() {
		mustWait := reachable == nil || reachable.IsUnspecified() && o.Advertise == ""
		local, seed, err := towardSeeds(ctx, o, mustWait)
		if err != nil {
			return nil, err
		}
		if seedHost = seed; reachable == nil || reachable.IsUnspecified() {
			reachable = local
		}
	}
	if listen.IP == nil {
		if listen.IP = reachable; o.exposed && reachable.IsLoopback() {
			listen.IP = net.IPv6unspecified
		}
	}
	p, err := listenAll(listen, o.RailIPs)
	if err != nil {
		return nil, err
	}
	p.seedHost, p.advertise = seedHost, &net.TCPAddr{IP: reachable, Port: p.streams.Addr().(*net.TCPAddr).Port}
	if o.Advertise != "" {
		if p.advertise, err = net.ResolveTCPAddr("tcp", o.Advertise); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot advertise %q: %w", o.Advertise, err), p.close())
		}
	}
	return p, nil
}

// listenAll binds one port for everything. A port that the kernel picks for one use may be taken for another.
func listenAll(at *net.TCPAddr, rails []netip.Addr) (*port, error) {
	for tries := 0; ; tries++ {
		streams, err := net.ListenTCP("tcp", at)
		if err != nil {
			return nil, cannotListen(at, err)
		}
		p := &port{streams: streams}
		if err = p.listenBeside(rails); err == nil {
			return p, nil
		}
		_ = p.close()
		if at.Port != 0 || tries == 100 || !errors.Is(err, syscall.EADDRINUSE) {
			return nil, err
		}
	}
}

func (p *port) listenBeside(rails []netip.Addr) (err error) {
	at := p.streams.Addr().(*net.TCPAddr)
	if p.packets, err = net.ListenUDP("udp", &net.UDPAddr{IP: at.IP, Port: at.Port, Zone: at.Zone}); err != nil {
		p.packets = new(net.UDPConn)
		return cannotListen(at, err)
	}
	for i, ip := range rails {
		if at.IP.IsUnspecified() || at.IP.Equal(ip.AsSlice()) || slices.Index(rails, ip) < i {
			continue
		}
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip.AsSlice(), Port: at.Port})
		if err != nil {
			return fmt.Errorf("cannot put a rail on %v: %w", ip, err)
		}
		p.rails = append(p.rails, listener)
	}
	return nil
}

func cannotListen(at *net.TCPAddr, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("cannot listen on %v: %w; choose another address with --listen, MUSTER_LISTEN or Config.Listen", at, err)
}
