package actors

import (
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/algorithms"
)

// maxRoutes bounds the schedules that a group keeps.
const maxRoutes = 512

// plans caches what a group has worked out from its topology.
type plans struct {
	topology *algorithms.Topology
	planner  *algorithms.Planner
	// automatic and forced are keyed by the class of a call.
	automatic map[uint64]*plan
	forced    map[string]map[uint64]*plan
	routes    map[routeKey]*route
}

// plan is a planner's choice, with its part of a call's digest.
type plan struct {
	*algorithms.Plan
	digest uint64
	// last is the route that the plan was last used with.
	last *route
}

type routeKey struct {
	algorithm *algorithms.Algorithm
	root      int
}

// route is a schedule, and the group actor of each of its peers.
type route struct {
	*algorithms.Schedule
	root    int
	remotes []*actor.PID
	ranks   []int // of each peer, in the group
}

func newPlans(members []*peer, config *Config) plans {
	topology := &algorithms.Topology{Places: make([]algorithms.Place, len(members))}
	for rank, m := range members {
		topology.Places[rank] = algorithms.Place{Host: m.Host, Cores: int(m.Cores), SharedMemory: m.SharedMemory}
	}
	planner := algorithms.NewPlanner(topology)
	planner.ChunkSize = config.ChunkSize
	return plans{
		topology: topology, planner: planner, automatic: make(map[uint64]*plan),
		forced: make(map[string]map[uint64]*plan), routes: make(map[routeKey]*route),
	}
}

func (p *plans) plan(call algorithms.Call, forced string) (*plan, error) {
	cache := p.automatic
	if forced != "" {
		cache = p.forced[forced]
	}
	key := uint64(algorithms.Class(call.Bytes))<<12 | uint64(call.Op)<<8 | uint64(call.Widening)<<4 | uint64(call.Order)
	if cached := cache[key]; cached != nil {
		return cached, nil
	}
	var err error
	if forced != "" {
		if call.Forced, err = algorithms.Find(call.Op, forced); err != nil {
			return nil, err
		}
		if cache == nil {
			cache = make(map[uint64]*plan)
			p.forced[forced] = cache
		}
	}
	chosen, err := p.planner.Plan(call)
	if err != nil {
		return nil, err
	}
	cache[key] = &plan{Plan: chosen, digest: hashText(fmt.Sprint(chosen.Algorithm.Name, chosen.ChunkSize))}
	return cache[key], nil
}

// route returns this rank's part in a plan, and opens the links that it needs.
func (g *Group) route(p *plan, root int) *route {
	if p.last != nil && p.last.root == root {
		return p.last
	}
	key := routeKey{p.Algorithm, root}
	if p.last = g.routes[key]; p.last != nil {
		return p.last
	}
	r := &route{Schedule: p.Algorithm.Schedule(g.topology, root, g.rank), root: root}
	for _, peer := range r.Peers {
		r.remotes, r.ranks = append(r.remotes, g.remote(peer.Rank)), append(r.ranks, peer.Rank)
		g.node.send(g.remote(peer.Rank), connect{})
	}
	if len(g.routes) >= maxRoutes {
		clear(g.routes)
	}
	g.routes[key], p.last = r, r
	return r
}

// prepare readies the job that moves a call's data.
func (g *Group) prepare(c *call, out, in algorithms.Shares) error {
	if err := g.bind(c, out, in); err != nil {
		return err
	}
	a, j := &c.request.Arguments, &c.job
	count := in.Each
	if a.Op.Shared() {
		count = in.Before(g.Size())
	}
	call := algorithms.Call{Op: a.Op, Bytes: count * j.elemSize, Widening: j.partialSize / j.elemSize}
	if a.Custom != nil {
		call.Order = algorithms.RankOrder
	}
	p, err := g.plan(call, a.Algorithm)
	if err != nil {
		return err
	}
	if c.count != unknown {
		c.plan = p
	}
	g.stage(c, p, 0, out, in)
	return nil
}

func (g *Group) stage(c *call, p *plan, stage uint32, out, in algorithms.Shares) {
	j := &c.job
	j.stage, j.route, j.chunkLen = stage, g.route(p, c.root), max(1, p.ChunkSize/j.partialSize)
	j.layout.Cut(c.op, j.route.Blocks, out, in)
}

// peerOf returns the index of a rank among the route's peers, or -1.
func (r *route) peerOf(rank int) int32 { return r.PeerOf[rank] }
