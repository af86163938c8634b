package algorithms

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Cost is what an algorithm takes on a topology, computed from its steps.
type Cost struct {
	// Rounds is the longest chain of transfers.
	Rounds int
	// Sends and Receives are the most blocks that one rank sends, and receives.
	Sends, Receives int

	blocks    int
	sent      []load
	resources []load // every core and interface, with no repeats
	critical  path
}

// Cost meters the algorithm, with rank 0 as the root and equal shares.
func (a *Algorithm) Cost(t *Topology, rails int) *Cost {
	m := newMeter(t, rails)
	a.build(t, 0, 0, 0, m)
	c := &Cost{
		Rounds: m.critical.rounds, Receives: slices.Max(m.received), blocks: a.blocks(len(t.Places)),
		sent: distinct(m.sent), resources: distinct(m.resources()), critical: m.critical,
	}
	c.Sends = int(busiest(c.sent, 0, 0))
	return c
}

func distinct(loads []load) []load {
	slices.SortFunc(loads, func(x, y load) int {
		return cmp.Or(cmp.Compare(x.fixed, y.fixed), cmp.Compare(x.plain, y.plain), cmp.Compare(x.partial, y.partial))
	})
	return slices.Clone(slices.Compact(loads))
}

func busiest(loads []load, bytes, widening float64) (most float64) {
	for _, l := range loads {
		most = max(most, l.at(bytes, widening))
	}
	return most
}

// Bytes returns the most that one rank sends in a call.
func (c *Cost) Bytes(call Call) int {
	most := 0.0
	for _, l := range c.sent {
		most = max(most, l.plain+float64(call.Widening)*l.partial)
	}
	return int(most * float64(call.Bytes) / float64(c.blocks))
}

// Time estimates a call. The first chunk takes the critical path, and the rest
// follow at the pace of the busiest core or interface.
func (c *Cost) Time(call Call, chunkSize int) time.Duration {
	block, widening := float64(call.Bytes)/float64(c.blocks), float64(call.Widening)
	chunks := max(1, math.Ceil(block*widening/float64(chunkSize)))
	pace := busiest(c.resources, block/chunks, widening)
	first := max(c.critical.at(block/chunks, widening), c.critical.waiting+pace)
	return time.Duration(first + (chunks-1)*pace)
}
