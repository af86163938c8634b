package membership

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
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
	// memberlist never looks for those that it has given up, so a long partition would not heal.
	mendEvery = time.Second
	// seedEvery is how many mendings apart the lowest ranks call on the seeds, one of which may have restarted.
	seedEvery = 3
)

// Gossip is the real env.Discovery: a thin shell around memberlist.
type Gossip struct {
	list    *memberlist.Memberlist
	network *gossipNetwork
	seeds   []string
	self    *messages.Member
	wills   *Wills
	post    func(func()) bool

	// Used on the executor.
	handler  env.DiscoveryHandler
	early    []func()
	obstacle error

	view    atomic.Pointer[messages.View]
	settled chan struct{} // closed at the first view
	crew    crew
	// alive has the memberlist.Address of each name. What memberlist.Members returns changes under the reader.
	alive sync.Map
}

// NewGossip gossips over an endpoint, and over packets on the same port. Events go
// through post. With self nil it is no member, and only introduces members to each other.
func NewGossip(e *transport.Endpoint, packets *net.UDPConn, advertise *net.TCPAddr, self *messages.Member, seeds []string, wills *Wills, post func(func()) bool) (*Gossip, error) {
	meta, err := proto.Marshal(self)
	if err != nil {
		return nil, err
	}
	if len(meta) > memberlist.MetaMaxSize {
		return nil, fmt.Errorf("this member's names and addresses take %d bytes, and gossip carries %d", len(meta), memberlist.MetaMaxSize)
	}
	g := &Gossip{network: newGossipNetwork(e, packets, advertise, self == nil), seeds: seeds, self: self, wills: wills, post: post, settled: make(chan struct{}), crew: crew(e.ID)}
	config := memberlist.DefaultLANConfig()
	config.Name, config.SecretKey, config.Transport = e.ID, e.Keys.Gossip, g.network
	config.Delegate, config.Events = delegate{g, meta}, delegate{g, meta}
	config.Logger = slog.NewLogLogger(e.Log.Handler(), slog.LevelDebug)
	config.EnableCompression = false
	config.ProbeInterval, config.ProbeTimeout, config.AwarenessMaxMultiplier = probeInterval, probeInterval/2, maxProbeStretch
	// memberlist stretches suspicion with the group's size, and when few confirm it. Undo both.
	config.SuspicionMult = int(math.Ceil(float64(suspicionTime/probeInterval) / max(1, math.Log10(float64(e.Size)))))
	config.SuspicionMaxTimeoutMult = 1
	if <-g.crew.start(func() { g.list, err = memberlist.Create(config) }); err != nil {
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
	g.crew.start(g.gossipOverStreams)
	g.crew.start(func() {
		g.search()
		g.mend()
	})
}

// Settle implements env.Discovery.
func (g *Gossip) Settle(view *messages.View) {
	// Other goroutines read it, and the caller goes on to change the list.
	view = &messages.View{Number: view.Number, Lineage: view.Lineage, Members: slices.Clone(view.Members), Seats: view.Seats}
	g.wills.settle(view)
	g.network.settle(view)
	if g.view.Swap(view) == nil {
		close(g.settled)
	}
}

// Exited implements env.Discovery.
func (g *Gossip) Exited(m *messages.Member) (will uint64, exited bool) { return g.wills.read(m) }

// Obstacle implements env.Discovery.
func (g *Gossip) Obstacle() error { return g.obstacle }

// Close stops gossiping, and says so. memberlist's own leave takes most of a second, and
// looks like a crash, so it serves only to keep a member with no view from being counted.
func (g *Gossip) Close() {
	if view := g.view.Load(); view != nil {
		notice, _ := proto.Marshal(&messages.Leave{Member: g.self.Id, Will: WillOf(view)})
		to := make(map[memberlist.Address]bool)
		for _, m := range view.Members {
			to[memberlist.Address{Addr: m.Address, Name: m.Id}] = true
		}
		for _, address := range g.alive.Range {
			to[address.(memberlist.Address)] = true
		}
		for address := range to {
			_ = g.list.SendToAddress(address, notice)
		}
	} else if g.self != nil {
		_ = g.list.Leave(probeInterval) // If nobody hears, they notice the silence.
	}
	_ = g.list.Shutdown()
	g.crew.wait()
}

// gossipOverStreams trades state with members that UDP does not reach. memberlist probes
// them over TCP, but sends suspicions and their denials only as packets, so one missed
// probe would evict a live member.
func (g *Gossip) gossipOverStreams() {
	for {
		select {
		case address := <-g.network.streamOnly:
			g.crew.start(func() { _ = g.tradeState(address) }) // The next probe tries again.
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
	e.alive.Store(n.Name, n.FullAddress())
	m := &messages.Member{}
	if proto.Unmarshal(n.Meta, m) == nil && m.Id == n.Name && m.GetRank() >= 0 && int(m.GetRank()) < e.network.endpoint.Size {
		running := e.network.endpoint.Running.Load()
		e.tell(func() {
			if e.wills.watch(m); running {
				e.handler.Seeded(true)
			}
			e.handler.Found(m)
		})
	}
}

func (e delegate) NotifyLeave(n *memberlist.Node) {
	id := n.Name
	e.alive.Delete(id)
	e.tell(func() { e.handler.Silent(id) })
}

func (e delegate) NotifyMsg(data []byte) {
	if leave := (&messages.Leave{}); proto.Unmarshal(data, leave) == nil {
		e.tell(func() { e.handler.Left(leave.Member, leave.Will) })
	}
}

func (e delegate) NodeMeta(int) []byte           { return e.meta }
func (delegate) NotifyUpdate(*memberlist.Node)   {}
func (delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}
