package algorithms

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"time"
)

// Call is all that a plan may depend on: fields that every rank of a call shares.
type Call struct {
	Op Operation
	// Bytes is the size of the whole buffer: the gathered output, or the input before scattering.
	Bytes int
	// Widening is how many times wider than an element a partial result is.
	Widening int
	// Order is the least that the reduction needs.
	Order Order
	// Private says that only the two ends of a transfer know its length. Bytes is then ignored.
	Private bool
	// Forced, if set, is the algorithm to use.
	Forced *Algorithm
	// Channels, unless zero, replaces the planner's setting.
	Channels int
}

// Source says what decided a plan.
type Source string

// The sources, in the order in which they count.
const (
	Forced   Source = "forced"
	Measured Source = "profile"
	Modelled Source = "model"
)

// Plan is how a call is run.
type Plan struct {
	Algorithm *Algorithm
	Source    Source
	// ChunkSize is the most bytes of a block that travel in one frame.
	ChunkSize int
	// Chunk k belongs to channel k mod Channels, and channel c uses rail c mod Rails.
	Channels, Rails int
	// Estimate is the model's time for the call.
	Estimate time.Duration

	// depth is how many chunks of each block a channel has in flight.
	depth int
}

// Window returns how many chunks of each block are in flight at once.
func (p *Plan) Window() int { return p.depth * p.Channels }

const (
	// MaxChunkSize is the largest chunk, and MinChunkSize holds the widest element.
	MaxChunkSize = 256 << 10
	MinChunkSize = 16
	// MaxChannels bounds both channels and rails.
	MaxChannels = 64

	// sharedMemoryChunk keeps a window of chunks in the cache.
	sharedMemoryChunk = 128 << 10
	// Ranks that share cores share their caches too, and each does what it can in one turn on its core. So their
	// window is set to hold about crowdedChunks in all. Others have usualDepth of each block.
	usualDepth, crowdedChunks, minDepth, maxDepth = 4, 12, 2, 8
	// minChannelChunk is the least that is worth a channel of its own.
	minChannelChunk = 16 << 10
	// maxInFlight bounds the scratch memory of a call.
	maxInFlight = 16 << 20
	// maxAllPairs is the largest group in which the planner will link one rank to all others, if it can help it.
	maxAllPairs = 16
	// minSplitBlock is the least that is worth a block of its own.
	minSplitBlock = 256
)

// Settings steer a Planner. Every rank of a group must have the same.
type Settings struct {
	// ChunkSize, unless zero, replaces the planner's choice.
	ChunkSize int
	// Rails defaults to 1, and Channels to Rails.
	Channels, Rails int
	// Profile is used if it fits the topology.
	Profile *Profile
}

// Validate says which setting is out of range.
func (s Settings) Validate() error {
	if s.ChunkSize != 0 && (s.ChunkSize < MinChunkSize || s.ChunkSize > MaxChunkSize) {
		return fmt.Errorf("chunk size is %d, and must be from %d to %d", s.ChunkSize, MinChunkSize, MaxChunkSize)
	}
	return errors.Join(checkCount("channels", s.Channels), checkCount("rails", s.Rails))
}

func checkCount(name string, n int) error {
	if n < 0 || n > MaxChannels {
		return fmt.Errorf("%s is %d, and must be from 1 to %d", name, n, MaxChannels)
	}
	return nil
}

// Planner chooses plans on one topology. It is not safe for concurrent use.
type Planner struct {
	topology       *Topology
	settings       Settings
	groups         int
	inSharedMemory bool // every pair of ranks
	costs          map[costKey]*Cost
	// fingerprint is that of the topology.
	fingerprint func() fingerprint
}

type costKey struct {
	algorithm *Algorithm
	rails     int
}

// NewPlanner returns a planner for a topology.
func NewPlanner(t *Topology, s Settings) *Planner {
	if s.Profile != nil && s.Profile.Fits(t) != nil {
		s.Profile = nil
	}
	return &Planner{
		topology: t, settings: s, groups: len(t.Groups()), costs: make(map[costKey]*Cost), fingerprint: sync.OnceValue(t.fingerprint),
		inSharedMemory: !slices.ContainsFunc(t.Places, func(place Place) bool { return place.Host != t.Places[0].Host || !place.SharedMemory }),
	}
}

// Class rounds a size down to one of two steps in each power of two. Calls of one
// class get one plan, so that it can be kept.
func Class(bytes int) int {
	low := max(0, bits.Len(uint(bytes))-2)
	return bytes >> low << low
}

// Plan chooses for a call: the forced algorithm, else the profile's, else the model's.
func (p *Planner) Plan(call Call) (*Plan, error) {
	if err := checkCount("channels", call.Channels); err != nil {
		return nil, err
	}
	if call.Bytes = Class(call.Bytes); call.Private {
		call.Bytes = 0
	}
	if call.Forced != nil {
		if err := p.fit(call.Forced, call); err != nil {
			return nil, fmt.Errorf("algorithm %s %w", call.Forced.Name, err)
		}
		return p.plan(call.Forced, call, Forced), nil
	}
	// Profiles are measured on float32, and say nothing of wider partial results.
	if p.settings.Profile != nil && call.Widening == 1 {
		if a := p.settings.Profile.lookUp(call); a != nil && p.fit(a, call) == nil {
			return p.plan(a, call, Measured), nil
		}
	}
	// Algorithms that do not scale get a chance only when no other fits.
	best := p.cheapest(call, true)
	if best == nil {
		best = p.cheapest(call, false)
	}
	return best, nil
}

func (p *Planner) cheapest(call Call, mustScale bool) (best *Plan) {
	for _, a := range For(call.Op) {
		if p.fit(a, call) == nil && (!mustScale || p.drawback(a, call) == "") {
			if plan := p.plan(a, call, Modelled); best == nil || plan.Estimate < best.Estimate {
				best = plan
			}
		}
	}
	return best
}

// fit says why an algorithm cannot run a call. Every operation has one that fits all.
func (p *Planner) fit(a *Algorithm, call Call) error {
	switch {
	case a.hierarchical && p.groups < 2:
		return errors.New("needs two groups or more: the ranks are on one host, and no hierarchy divides them")
	case a.relays && call.Private:
		return errors.New("passes blocks through ranks that do not know their lengths")
	case a.Order < call.Order && call.Order == LeftFold:
		return errors.New("does not give reproducible bits")
	case a.Order < call.Order:
		return errors.New("does not keep rank order, which a custom reduction needs")
	}
	return nil
}

// drawback says why an algorithm does not scale to the group, if it does not.
func (p *Planner) drawback(a *Algorithm, call Call) string {
	switch size := len(p.topology.Places); {
	case a.allPairs && size > maxAllPairs:
		return "needs too many links"
	case a.splits && call.Bytes < size*minSplitBlock:
		return "would cut the buffer too fine"
	}
	return ""
}

func (p *Planner) plan(a *Algorithm, call Call, source Source) *Plan {
	rails := cmp.Or(p.settings.Rails, 1)
	plan := &Plan{Algorithm: a, Source: source, Channels: cmp.Or(call.Channels, p.settings.Channels, rails), Rails: rails}
	if plan.depth = usualDepth; p.inSharedMemory && len(p.topology.Places) > p.topology.Places[0].Cores {
		plan.depth = min(max(crowdedChunks/max(1, p.Cost(plan).Receives), minDepth), maxDepth)
	}
	plan.ChunkSize = cmp.Or(p.settings.ChunkSize, p.chunkSize(plan, call))
	plan.Estimate = p.Cost(plan).Time(call, plan.ChunkSize)
	return plan
}

// Cost returns the cost of a plan's algorithm on the planner's topology.
func (p *Planner) Cost(plan *Plan) *Cost {
	key := costKey{plan.Algorithm, min(plan.Rails, plan.Channels)}
	if p.costs[key] == nil {
		p.costs[key] = sharedCost(key, p.topology, p.fingerprint())
	}
	return p.costs[key]
}

func (p *Planner) chunkSize(plan *Plan, call Call) int {
	size := MaxChunkSize
	if p.inSharedMemory {
		size = sharedMemoryChunk
	}
	blocks := plan.Algorithm.blocks(len(p.topology.Places))
	for !call.Private && size > minChannelChunk && size*(plan.Channels-1)*blocks >= max(1, call.Bytes*call.Widening) {
		size /= 2 // Or some channels would have nothing to carry.
	}
	for size*p.Cost(plan).Receives*plan.Window() > maxInFlight && size > MinChunkSize {
		size /= 2
	}
	return size
}
