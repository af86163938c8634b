package actors

import (
	"fmt"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/messages"
)

// maxRoutes bounds the schedules that a scope keeps.
const maxRoutes = 512

// scope is the ranks that take part in a call, and what has been worked out for them.
type scope struct {
	// ranks lists them by their rank in the group, or is nil for the whole group.
	ranks      []int
	rank, size int

	topology *algorithms.Topology
	settings algorithms.Settings
	planner  *algorithms.Planner
	// automatic and forced are keyed by the class of a call.
	automatic map[uint64]*plan
	forced    map[string]map[uint64]*plan
	routes    map[routeKey]*route

	workspace Workspace
	// onDevices is the same ranks in the device workspace, unless there is an obstacle. Both are nil until that is first wanted.
	onDevices *scope
	obstacle  error
}

// plan is a planner's choice, with its part of a call's descriptor.
type plan struct {
	*algorithms.Plan
	fields *messages.Descriptor
	digest uint64
	// rules stands for the plan in a call of two stages. Ranks that agree on the first stage's
	// plan might not on the second's, so they compare what both follow from.
	rules *plan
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
	// members and ids are what those PIDs resolve to.
	members []*peer
	ids     []uint32
	ranks   []int  // of each peer, in the group
	fansOut []bool // for each step
	whole   bool   // the schedule's ranks are the group's
}

func topologyOf(members []*peer, hierarchy algorithms.Hierarchy) *algorithms.Topology {
	t := &algorithms.Topology{Places: make([]algorithms.Place, len(members)), Hierarchy: hierarchy}
	for rank, m := range members {
		t.Places[rank] = algorithms.Place{Host: m.Host, Cores: int(m.Cores), SharedMemory: m.SharedMemory}
	}
	return t
}

func newScope(t *algorithms.Topology, settings algorithms.Settings, ranks []int, rank int) *scope {
	return &scope{
		ranks: ranks, rank: rank, size: len(t.Places), topology: t, settings: settings, planner: algorithms.NewPlanner(t, settings),
		automatic: make(map[uint64]*plan), forced: make(map[string]map[uint64]*plan), routes: make(map[routeKey]*route),
	}
}

func (s *scope) groupRank(rank int) int {
	if s.ranks == nil {
		return rank
	}
	return s.ranks[rank]
}

func (s *scope) others() []int {
	ranks := make([]int, 0, s.size)
	for rank := range s.size {
		if rank != s.rank {
			ranks = append(ranks, s.groupRank(rank))
		}
	}
	return ranks
}

func (s *scope) plan(call algorithms.Call, o *Options) (*plan, error) {
	if call.Channels = o.Channels; o.Channels < 0 || o.Channels > algorithms.MaxChannels {
		return nil, algorithms.Settings{Channels: o.Channels}.Validate()
	}
	cache := s.automatic
	if o.Algorithm != "" {
		cache = s.forced[o.Algorithm]
	}
	key := uint64(algorithms.Class(call.Bytes)) + 1
	if call.Private {
		key = 0
	}
	key = key<<16 | uint64(call.Channels)<<9 | uint64(call.Op)<<5 | uint64(call.Widening)<<2 | uint64(call.Order)
	if cached := cache[key]; cached != nil {
		return cached, nil
	}
	var err error
	rule := "automatic"
	if o.Algorithm != "" {
		if call.Forced, err = algorithms.Find(call.Op, o.Algorithm); err != nil {
			return nil, err
		}
		if rule = call.Forced.Name; cache == nil {
			cache = make(map[uint64]*plan)
			s.forced[o.Algorithm] = cache
		}
	}
	chosen, err := s.planner.Plan(call)
	if err != nil {
		return nil, err
	}
	cache[key] = s.describe(chosen, chosen.Algorithm.Name, chosen.ChunkSize)
	cache[key].rules = s.describe(chosen, rule, s.settings.ChunkSize)
	return cache[key], nil
}

// describe covers the settings behind a plan too, so that ranks set up differently hear so at their first call.
func (s *scope) describe(p *algorithms.Plan, algorithm string, chunkSize int) *plan {
	d := &messages.Descriptor{
		Workspace: s.workspace.String(), Hierarchy: "by host", Profile: "none", Rails: int32(p.Rails), Channels: int32(p.Channels),
		Algorithm: algorithm, ChunkSize: int64(chunkSize),
	}
	if s.topology.Hierarchy != nil {
		text := s.topology.Groups().String()
		if d.Hierarchy = text; len(text) > 100 {
			d.Hierarchy = fmt.Sprintf("%.100s... (hash %x)", text, hashText(text))
		}
	}
	if profile := s.settings.Profile; profile != nil {
		d.Profile = fmt.Sprintf("%x", hashText(fmt.Sprint(*profile)))
	}
	digest := hashText(fmt.Sprintln(d.Workspace, d.Hierarchy, d.Profile, d.Rails, d.Channels, d.Algorithm, d.ChunkSize))
	return &plan{Plan: p, fields: d, digest: digest}
}

// route returns this rank's part in a plan, and opens the links that it needs.
func (g *Group) route(s *scope, p *plan, root int) *route {
	if p.last != nil && p.last.root == root {
		return p.last
	}
	key := routeKey{p.Algorithm, root}
	if p.last = s.routes[key]; p.last != nil {
		return p.last
	}
	r := &route{Schedule: p.Algorithm.Schedule(s.topology, root, s.rank), root: root, whole: s.ranks == nil}
	for _, peer := range r.Peers {
		rank := s.groupRank(peer.Rank)
		r.remotes, r.ranks = append(r.remotes, g.remote(rank)), append(r.ranks, rank)
		r.members, r.ids = append(r.members, g.members[rank]), append(r.ids, g.idOf(rank))
		g.node.send(g.remote(rank), connect{})
	}
	r.fansOut = g.node.fansOut(r)
	if len(s.routes) >= maxRoutes {
		clear(s.routes)
	}
	s.routes[key], p.last = r, r
	return r
}

// peerOf returns the index of a group's rank among the route's peers, or -1.
func (r *route) peerOf(rank int) int32 {
	if r.whole {
		return r.PeerOf[rank]
	}
	return int32(slices.Index(r.ranks, rank))
}

// prepare readies the job that moves a call's data.
func (g *Group) prepare(c *call, out, in algorithms.Shares) error {
	if err := c.bind(out, in); err != nil {
		return err
	}
	a, j := &c.request.Arguments, c.job
	count := in.Each
	if a.Op.Shared() {
		count = in.Before(c.scope.size)
	}
	call := algorithms.Call{Op: a.Op, Bytes: count * j.elemSize, Widening: j.partialSize / j.elemSize, Private: c.private()}
	switch {
	case a.Reproducible && a.Op.Reduces():
		call.Order = algorithms.LeftFold
	case a.Custom != nil:
		call.Order = algorithms.RankOrder
	}
	return g.stage(c, call, 0, out, in)
}

// stage plans one job of a call.
func (g *Group) stage(c *call, call algorithms.Call, stage uint32, out, in algorithms.Shares) error {
	p, err := c.scope.plan(call, &c.request.Options)
	if err != nil {
		return err
	}
	if stage == lengthsStage {
		c.plan = p.rules
	} else if c.plan == nil {
		c.plan = p
	}
	j := c.job
	j.stage, j.plan, j.route, j.chunkLen = stage, p, g.route(c.scope, p, c.root), max(1, p.ChunkSize/j.partialSize)
	j.layout.Cut(c.op, j.route.Blocks, out, in)
	j.measure()
	return nil
}
