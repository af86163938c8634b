package muster

import (
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/internal/gateway"
)

// member is what the groups of one Join share, outside their executor.
type member struct {
	history     *gateway.History
	served      bool            // unless in the simulator, where a summary of each view would only take memory
	server      *gateway.Server // nil unless served
	stopServing sync.Once

	mu     sync.Mutex
	world  *Group // of the newest view
	system *actor.ActorSystem
	fronts map[*Group]*gateway.Front
}

func (m *member) wrap(g *actors.Group, err error) (*Group, error) {
	if g == nil {
		return nil, err
	}
	return m.groupOf(g), nil
}

// groupOf gives a view's whole group one Group, however often it is asked for.
func (m *member) groupOf(g *actors.Group) *Group {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.world == nil || g.ViewNumber() > m.world.actor.ViewNumber() {
		m.entered(&Group{actor: g.Whole(), member: m})
	}
	if m.world.actor == g {
		return m.world
	}
	return &Group{actor: g, member: m}
}

// entered takes the whole group of a new view, under the lock.
func (m *member) entered(g *Group) {
	if m.world = g; m.served {
		m.history.Enter(g.actor)
	}
	// An actor keeps its group in memory, so those of old views do not answer for ever.
	m.stopFronts(func(old *Group) bool { return g.actor.ViewNumber()-old.actor.ViewNumber() > gateway.KeptViews })
}

// newest returns the whole group of the last view that the program has gone on to.
func (m *member) newest() *actors.Group {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.world.actor
}

// ActorSystem returns the system from which to send to [Group.PID]: Config.ActorSystem, or else one made on first use.
func (g *Group) ActorSystem() *actor.ActorSystem {
	m := g.member
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.system == nil {
		m.system = actors.NewSystem()
	}
	return m.system
}

// PID returns an actor that takes a *messages.CollectiveRequest, and replies with a
// *messages.CollectiveResponse or a *messages.CollectiveError. It answers a
// *messages.StatusRequest with a *messages.Status. Requests take their places in the
// group's order as they arrive. The actor stops when the group is closed.
//
// It belongs to g's view. Once [Group.Next] has given another group, which has a PID of its
// own, it refuses requests with VIEW_ENDED, and 64 views later it stops.
func (g *Group) PID() *actor.PID {
	system, m := g.ActorSystem(), g.member
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fronts[g] == nil {
		m.fronts[g] = gateway.Spawn(system, m.history.GatewayOf(g.actor))
	}
	return m.fronts[g].PID
}

// closed stops whatever brought requests to a group that has closed.
func (m *member) closed(g *Group) {
	if g.actor.IsWhole() && m.server != nil {
		m.stopServing.Do(m.server.Close)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopFronts(func(group *Group) bool { return group == g || g.actor.IsWhole() })
}

func (m *member) stopFronts(due func(*Group) bool) {
	for group, front := range m.fronts {
		if due(group) {
			front.Stop()
			delete(m.fronts, group)
		}
	}
}
