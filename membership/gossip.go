package membership

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/transport"
	"github.com/muster/muster/messages"
)

const (
	probeInterval = 500 * time.Millisecond
	// maxProbeStretch is how many intervals a member that doubts its own health gives a probe.
	maxProbeStretch = 2
	// suspicionTime is how long a suspected member has to speak up.
	suspicionTime = 5 * time.Second
	// The seeds are asked again and again until the group is whole, since one join may
	// overlap another and miss it, and gossip alone can stall for a minute.
	firstRetry, lastRetry = 2 * time.Millisecond, 500 * time.Millisecond
)

// Gossip is the real env.Discovery: a thin shell around memberlist.
type Gossip struct {
	list    *memberlist.Memberlist
	network *gossipNetwork
	seeds   []string
	size    int
	post    func(func()) bool

	// Used on the executor.
	handler  env.DiscoveryHandler
	early    []func()
	obstacle error

	view      *messages.View // set before settled is closed
	settled   chan struct{}
	searching sync.WaitGroup
}

// NewGossip gossips over an endpoint, and over packets on the same port. Events go
// through post. With self nil it is no member, and only introduces members to each other.
func NewGossip(e *transport.Endpoint, packets *net.UDPConn, advertise *net.TCPAddr, self *messages.Member, seeds []string, post func(func()) bool) (*Gossip, error) {
	meta, err := proto.Marshal(self)
	if err != nil {
		return nil, err
	}
	if len(meta) > memberlist.MetaMaxSize {
		return nil, fmt.Errorf("this member's names and addresses take %d bytes, and gossip carries %d", len(meta), memberlist.MetaMaxSize)
	}
	g := &Gossip{network: newGossipNetwork(e, packets, advertise, self == nil), seeds: seeds, size: e.Size, post: post, settled: make(chan struct{})}
	config := memberlist.DefaultLANConfig()
	config.Name, config.SecretKey, config.Transport = e.ID, e.Keys.Gossip, g.network
	config.Delegate, config.Events = delegate{g, meta}, delegate{g, meta}
	config.Logger = slog.NewLogLogger(e.Log.Handler(), slog.LevelDebug)
	config.EnableCompression = false
	config.ProbeInterval, config.ProbeTimeout, config.AwarenessMaxMultiplier = probeInterval, probeInterval/2, maxProbeStretch
	// memberlist stretches suspicion with the group's size, and when few confirm it. Undo both.
	config.SuspicionMult = int(math.Ceil(float64(suspicionTime/probeInterval) / max(1, math.Log10(float64(e.Size)))))
	config.SuspicionMaxTimeoutMult = 1
	if g.list, err = memberlist.Create(config); err != nil {
		return nil, errors.Join(err, g.network.Shutdown())
	}
	return g, nil
}

// Start implements env.Discovery.
func (g *Gossip) Start(h env.DiscoveryHandler) {
	g.handler = h
	for _, f := range g.early {
		f()
	}
	g.early = nil
	g.searching.Go(g.gossipOverStreams)
	if len(g.seeds) > 0 {
		g.searching.Go(g.search)
	}
}

// Settle implements env.Discovery.
func (g *Gossip) Settle(view *messages.View) {
	g.view = view
	g.network.settle(view)
	close(g.settled)
}

// Obstacle implements env.Discovery.
func (g *Gossip) Obstacle() error { return g.obstacle }

// Close stops gossiping, and says so. memberlist's own leave takes most of a second, and
// looks like a crash, so it serves only to keep a member with no view from being counted.
func (g *Gossip) Close() {
	select {
	case <-g.settled:
		notice, _ := proto.Marshal(&messages.Leave{Member: g.list.LocalNode().Name})
		for _, m := range g.view.Members {
			_ = g.list.SendToAddress(memberlist.Address{Addr: m.Address, Name: m.Id}, notice)
		}
	default:
		if g.post != nil {
			_ = g.list.Leave(probeInterval) // If nobody hears, they notice the silence.
		}
	}
	_ = g.list.Shutdown()
	g.searching.Wait()
}

func (g *Gossip) search() {
	ctx := g.network.ctx
	for wait := firstRetry; ; wait = min(wait*3/2, lastRetry) {
		g.joinSeeds(ctx)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		case <-g.settled:
			g.joinSeeds(ctx) // Members can watch only those that they have heard of.
			return
		}
	}
}

func (g *Gossip) joinSeeds(ctx context.Context) {
	var obstacles []error
	refusals := 0
	for _, seed := range g.seeds {
		if err := g.join(ctx, seed); err != nil {
			obstacles = append(obstacles, fmt.Errorf("seed %s: %w", seed, err))
			if _, refused := errors.AsType[transport.Refusal](err); refused {
				refusals++
			}
		}
	}
	// A seed that refuses may be left over from another job, so give up only if no other can help.
	hopeless := refusals == len(g.seeds)
	g.tell(func() {
		if g.obstacle = errors.Join(obstacles...); hopeless {
			g.handler.Refused(g.obstacle)
		}
	})
}

// join resolves a seed anew and joins each of its addresses. It succeeds if one does.
func (g *Gossip) join(ctx context.Context, seed string) error {
	host, port, err := net.SplitHostPort(seed)
	if err != nil {
		return err
	}
	ips, err := net.DefaultResolver.LookupHost(ctx, host)
	joined := false
	for _, ip := range ips {
		failure := g.tradeState(net.JoinHostPort(ip, port))
		joined = joined || failure == nil
		if _, refused := errors.AsType[transport.Refusal](err); !refused {
			err = failure
		}
	}
	if joined {
		return nil
	}
	return err
}

// tradeState swaps all that is known of the members with one of them, over TCP.
func (g *Gossip) tradeState(address string) error {
	return g.network.explain(address, func(address string) error {
		_, err := g.list.Join([]string{address})
		return err
	})
}

// gossipOverStreams trades state with members that UDP does not reach. memberlist probes
// them over TCP, but sends suspicions and their denials only as packets, so one missed
// probe would evict a live member.
func (g *Gossip) gossipOverStreams() {
	for {
		select {
		case address := <-g.network.streamOnly:
			g.searching.Go(func() { _ = g.tradeState(address) }) // The next probe tries again.
		case <-g.network.ctx.Done():
			return
		}
	}
}

// tell calls f on the executor, once there is a handler.
func (g *Gossip) tell(f func()) {
	if g.post == nil {
		return
	}
	g.post(func() {
		if g.handler == nil {
			g.early = append(g.early, f)
		} else {
			f()
		}
	})
}

// delegate may run under memberlist's lock, so it only copies and posts.
type delegate struct {
	*Gossip
	meta []byte
}

func (e delegate) NotifyJoin(n *memberlist.Node) {
	m := &messages.Member{}
	if proto.Unmarshal(n.Meta, m) == nil && m.Id == n.Name && m.GetRank() >= 0 && int(m.GetRank()) < e.size {
		e.tell(func() { e.handler.Found(m) })
	}
}

func (e delegate) NotifyLeave(n *memberlist.Node) {
	id := n.Name
	e.tell(func() { e.handler.Silent(id) })
}

func (e delegate) NotifyMsg(data []byte) {
	if leave := (&messages.Leave{}); proto.Unmarshal(data, leave) == nil {
		e.tell(func() { e.handler.Left(leave.Member) })
	}
}

func (e delegate) NodeMeta(int) []byte           { return e.meta }
func (delegate) NotifyUpdate(*memberlist.Node)   {}
func (delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}
