package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// withOwnNamesResolved deals with a name that means this host to others, and loopback or
// nothing here, as a host's own name often does. The member then takes loopback for its
// address and, if it has a secret, listens on every interface. Members on other hosts
// read loopback as the seed's host.
func (o Options) withOwnNamesResolved(ctx context.Context) Options {
	o.Seeds = slices.Clone(o.Seeds)
	for i, seed := range o.Seeds {
		if port, own := ownName(ctx, seed); own {
			o.Seeds[i], o.exposed = net.JoinHostPort(loopback().String(), port), o.Secret != ""
		}
	}
	if port, own := ownName(ctx, o.Listen); own {
		o.Listen, o.exposed = net.JoinHostPort("", port), o.Secret != ""
	}
	return o
}

// loopback returns 127.0.0.1, or ::1 on a host that has no IPv4.
func loopback() net.IP {
	probe, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT) {
		return net.IPv6loopback
	}
	if err == nil {
		_ = probe.Close()
	}
	return net.IPv4(127, 0, 0, 1)
}

func ownName(ctx context.Context, address string) (port string, own bool) {
	name, port, _ := net.SplitHostPort(address)
	if _, err := netip.ParseAddr(name); err == nil || name == "" || strings.EqualFold(name, "localhost") {
		return port, false
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	if err != nil {
		hostname, _ := os.Hostname()
		return port, strings.EqualFold(name, hostname)
	}
	return port, !slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !ip.IsLoopback() })
}

// towardSeeds returns the local address that reaches a seed, and that seed's address if
// it is not loopback. It may wait for a name to resolve. Connecting a UDP socket sends nothing.
func towardSeeds(ctx context.Context, o Options, wait bool) (local net.IP, seedHost netip.Addr, err error) {
	for tries := 0; ; tries++ {
		var obstacle error
		for _, seed := range o.Seeds {
			conn, failure := new(net.Dialer).DialContext(ctx, "udp", seed)
			if failure != nil {
				obstacle = fmt.Errorf("seed %s: %w", seed, failure)
				continue
			}
			local, seedHost = conn.LocalAddr().(*net.UDPAddr).IP, conn.RemoteAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
			if _ = conn.Close(); !local.IsLoopback() {
				return local, seedHost, nil
			}
		}
		if local != nil {
			return local, netip.Addr{}, nil
		}
		if obstacle == nil || !wait {
			return loopback(), netip.Addr{}, nil
		}
		if tries%10 == 0 {
			o.Log.Info("waiting for a route to a seed", "obstacle", obstacle)
		}
		select {
		case <-ctx.Done():
			return nil, seedHost, fmt.Errorf("%w: %w", context.Cause(ctx), obstacle)
		case <-time.After(500 * time.Millisecond):
		}
	}
}
