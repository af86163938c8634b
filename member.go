package muster

import (
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/internal/gateway"
)

// member is what the groups of one Join share, outside their executor.
type member struct {
	world  *Group
	server *gateway.Server // nil in the simulator

	mu     sync.Mutex
	system *actor.ActorSystem
	fronts map[*Group]*gateway.Front
}

func (m *member) wrap(g *actors.Group, err error) (*Group, error) {
	if g == nil {
		return nil, err
	}
	return &Group{actor: g, member: m, gateway: gateway.New(g)}, nil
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
	if g == m.world && m.server != nil {
		m.server.Close()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for group, front := range m.fronts {
		if group == g || g == m.world {
			front.Stop()
			delete(m.fronts, group)
		}
	}
}
