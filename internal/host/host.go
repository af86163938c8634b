// Package host assembles the real env.World: sockets, gossip and the run loop.
package host

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/netip"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/executor"
	"github.com/muster/muster/internal/transport"
	"github.com/muster/muster/membership"
	"github.com/muster/muster/messages"
)

// Options describe one member. They have been validated.
type Options struct {
	Size, MaxSize       int
	Rank                *int
	Seeds               []string
	Listen, Advertise   string
	RailIPs             []netip.Addr
	Job, Launch, Secret string
	Devices             *messages.Devices
	SharedMemory        bool
	Encryption          transport.Encryption
	Log                 *slog.Logger

	// exposed has a member that knows itself only as loopback listen on every interface.
	exposed bool
}

// Start binds a member's port and starts its run loop.
func Start(ctx context.Context, o Options) (*env.World, error) {
	o = o.withOwnNamesResolved(ctx)
	port, endpoint, err := open(ctx, o)
	if err != nil {
		return nil, err
	}
	poller, err := transport.NewPoller()
	if err != nil {
		return nil, errors.Join(err, port.close())
	}
	self, listeners := describe(endpoint.ID, port.advertise.String(), o), append(port.rails, port.streams)
	wills := membership.NewWills(self)
	if local, err := transport.ListenLocal(self.Id); err == nil {
		wills.Publish()
		self.SharedMemory, listeners = o.SharedMemory, append(listeners, local)
	} else if o.SharedMemory {
		o.Log.Info("shared memory is off", "error", err)
	}
	loop := executor.NewLoop(poller)
	network := transport.NewNetwork(endpoint, poller, self, loop.Post, listeners...)
	stop := func() {
		endpoint.Close()
		loop.Close(network.Close)
		for _, listener := range listeners {
			_ = listener.Close() // It is open only if the member never listened.
		}
		wills.Close()
	}
	gossip, err := membership.NewGossip(endpoint, port.packets, port.advertise, self, o.Seeds, wills, loop.Post)
	if err != nil {
		stop()
		_ = port.packets.Close()
		return nil, err
	}
	return &env.World{
		Self: self, Size: o.Size, Mailbox: loop.Mailbox, Runner: loop, Clock: loop, Network: network, Discovery: gossip,
		Memory: memory{self}, NewThread: loop.NewThread, Clients: endpoint.Clients(),
		Close: func() {
			gossip.Close()
			stop()
		},
	}, nil
}

func open(ctx context.Context, o Options) (*port, *transport.Endpoint, error) {
	port, err := bind(ctx, o)
	if err != nil {
		return nil, nil, err
	}
	keys, err := keysFor(o, port)
	if err != nil {
		return nil, nil, errors.Join(err, port.close())
	}
	return port, transport.NewEndpoint(transport.Identity{
		ID: rand.Text()[:16], Job: o.Job, Launch: o.Launch, SeedHost: port.seedHost,
		Size: o.Size, MaxSize: o.MaxSize, Keys: keys, Encryption: o.Encryption, Log: o.Log,
	}), nil
}

// Introduce runs a seed on loopback that is no member itself, so that a launcher
// need not guess a free port for one of its ranks.
func Introduce(ctx context.Context, o Options) (address string, stop func(), err error) {
	o.Log = slog.New(slog.DiscardHandler)
	port, endpoint, err := open(ctx, o)
	if err != nil {
		return "", nil, err
	}
	gossip, err := membership.NewGossip(endpoint, port.packets, port.advertise, nil, nil, nil, nil)
	if err != nil {
		return "", nil, errors.Join(err, port.close())
	}
	endpoint.Serve(port.streams)
	return port.advertise.String(), func() {
		gossip.Close()
		endpoint.Close()
	}, nil
}
