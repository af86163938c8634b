package algorithms

import (
	"fmt"
	"math/bits"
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
	// Forced, if set, is the algorithm to use.
	Forced *Algorithm
}

// Plan is how a call is run.
type Plan struct {
	Algorithm *Algorithm
	// ChunkSize is the most bytes of a block that travel in one frame.
	ChunkSize int
	// Estimate is the model's time for the call.
	Estimate time.Duration
}

// Window is how many chunks of each block are in flight at once.
const Window = 4

const (
	// MaxChunkSize is the largest chunk, and MinChunkSize holds the widest element.
	MaxChunkSize = 256 << 10
	MinChunkSize = 16

	// sharedMemoryChunk keeps a window of chunks in the cache.
	sharedMemoryChunk = 64 << 10
	// maxInFlight bounds the scratch memory of a call.
	maxInFlight = 16 << 20
	// maxAllPairs is the largest group in which the planner will link everyone to everyone.
	maxAllPairs = 16
	// minSplitBlock is the least that is worth a block of its own.
	minSplitBlock = 256
)

// Planner chooses plans on one topology. It is not safe for concurrent use.
type Planner struct {
	topology *Topology
	// ChunkSize, if set before the first plan, replaces the planner's choice.
	ChunkSize int

	costs map[*Algorithm]*Cost
}

// NewPlanner returns a planner for a topology.
func NewPlanner(t *Topology) *Planner {
	return &Planner{topology: t, costs: make(map[*Algorithm]*Cost)}
}

// Class rounds a size down to one of two steps in each power of two. Calls of one
// class get one plan, so that it can be kept.
func Class(bytes int) int {
	low := max(0, bits.Len(uint(bytes))-2)
	return bytes >> low << low
}

// Plan chooses for a call.
func (p *Planner) Plan(call Call) (*Plan, error) {
	call.Bytes = Class(call.Bytes)
	if call.Forced != nil {
		if err := p.fit(call.Forced, call); err != nil {
			return nil, fmt.Errorf("algorithm %s %w", call.Forced.Name, err)
		}
		return p.plan(call.Forced, call), nil
	}
	var best *Plan
	// Algorithms that do not scale get a chance only when no other fits.
	for _, scalable := range []bool{true, false} {
		for _, a := range For(call.Op) {
			if p.fit(a, call) != nil || p.scales(a, call) != scalable {
				continue
			}
			if plan := p.plan(a, call); best == nil || plan.Estimate < best.Estimate {
				best = plan
			}
		}
		if best != nil {
			return best, nil
		}
	}
	return nil, fmt.Errorf("no algorithm fits this %v", call.Op)
}

// fit says why an algorithm cannot run a call.
func (p *Planner) fit(a *Algorithm, call Call) error {
	switch {
	case a.Order >= call.Order:
		return nil
	case call.Order == LeftFold:
		return fmt.Errorf("does not give reproducible bits")
	default:
		return fmt.Errorf("does not keep rank order")
	}
}

// scales is false for an algorithm with too many links or too small blocks for the group.
func (p *Planner) scales(a *Algorithm, call Call) bool {
	size := len(p.topology.Places)
	return (!a.allPairs || size <= maxAllPairs) && (!a.splits || call.Bytes >= size*minSplitBlock)
}

func (p *Planner) plan(a *Algorithm, call Call) *Plan {
	chunkSize := p.chunkSize(a)
	return &Plan{Algorithm: a, ChunkSize: chunkSize, Estimate: p.Cost(a).Time(call, chunkSize)}
}

// Cost returns the cost of an algorithm on the planner's topology.
func (p *Planner) Cost(a *Algorithm) *Cost {
	if p.costs[a] == nil {
		p.costs[a] = a.Cost(p.topology)
	}
	return p.costs[a]
}

func (p *Planner) chunkSize(a *Algorithm) int {
	if p.ChunkSize > 0 {
		return p.ChunkSize
	}
	size, places := sharedMemoryChunk, p.topology.Places
	for _, place := range places {
		if place.Host != places[0].Host || !place.SharedMemory {
			size = MaxChunkSize
		}
	}
	held := a.blocks(len(places))
	if a.allPairs {
		held = len(places)
	}
	for size*held*Window > maxInFlight {
		size /= 2
	}
	return size
}
