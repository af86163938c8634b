package muster

import (
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/internal/gateway"
)

// member is what the groups of one Join share, outside their executor.
type member struct {
	server      *gateway.Server // nil in the simulator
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
	if m.world != nil && m.world.actor == g {
		return m.world
	}
	wrapped := &Group{actor: g, member: m, gateway: gateway.New(g)}
	if g.IsWhole() && (m.world == nil || g.View().Number > m.world.View().Number) {
		m.entered(wrapped)
	}
	return wrapped
}

// entered takes the whole group of a new view, under the lock.
func (m *member) entered(g *Group) { m.world = g }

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
func (g *Group) PID() *actor.PID {
	system, m := g.ActorSystem(), g.member
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fronts[g] == nil {
		m.fronts[g] = gateway.Spawn(system, g.gateway)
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
	for group, front := range m.fronts {
		if group == g || g.actor.IsWhole() {
			front.Stop()
			delete(m.fronts, group)
		}
	}
}
