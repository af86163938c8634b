package algorithms

//go:generate go run ../internal/costtable ../docs/algorithms.md

import (
	"fmt"
	"strings"
)

type program func(*builder)

// Order is how far an algorithm pins down the order in which it reduces.
type Order uint8

// Each order implies those before it.
const (
	// AnyOrder needs a reduction that commutes.
	AnyOrder Order = iota
	// RankOrder keeps operands in rank order, however it brackets them.
	RankOrder
	// LeftFold is ((r0 + r1) + r2) + ..., the same for every element.
	LeftFold
)

// Algorithm is one way to do one operation.
type Algorithm struct {
	Op    Operation
	Name  string
	Order Order

	program program
	// splits says that the algorithm cuts a whole buffer into a block per rank,
	// less the number in spares.
	splits bool
	spares int
	// allPairs says that some rank needs a link to every other.
	allPairs bool
	// relays says that ranks pass on blocks of an all-to-all that are not theirs.
	relays       bool
	hierarchical bool
}

var table = []*Algorithm{
	{Op: Barrier, Name: "doubling", program: doubling},
	{Op: Barrier, Name: "exchange", program: exchange, allPairs: true},
	{Op: Barrier, Name: "star", program: allReduceAlong(flat(star)), allPairs: true},
	{Op: Barrier, Name: "hierarchical-doubling", program: hierarchicalDoubling, hierarchical: true},

	{Op: AllReduce, Name: "doubling", program: doubling, Order: RankOrder},
	{Op: AllReduce, Name: "exchange", program: exchange, Order: LeftFold, allPairs: true},
	{Op: AllReduce, Name: "star", program: allReduceAlong(flat(star)), Order: LeftFold, allPairs: true},
	{Op: AllReduce, Name: "direct", program: direct.allReduce, Order: LeftFold, splits: true, allPairs: true},
	{Op: AllReduce, Name: "circulant", program: circulant.allReduce, splits: true},
	{Op: AllReduce, Name: "ring", program: ring.allReduce, splits: true},
	{Op: AllReduce, Name: "hierarchical", program: hierarchical.allReduce, splits: true, hierarchical: true},
	{Op: AllReduce, Name: "hierarchical-doubling", program: hierarchicalDoubling, hierarchical: true},

	{Op: Broadcast, Name: "binomial", program: broadcastAlong(flat(halving))},
	{Op: Broadcast, Name: "star", program: broadcastAlong(flat(star)), allPairs: true},
	{Op: Broadcast, Name: "binary", program: broadcastAlong(flat(binary))},
	{Op: Broadcast, Name: "chain", program: broadcastAlong(flat(chain))},
	{Op: Broadcast, Name: "scatter-allgather", program: scatterAllGather, splits: true, spares: 1, allPairs: true},
	{Op: Broadcast, Name: "hierarchical", program: broadcastAlong(twoLevel(chain, star)), hierarchical: true},
	{Op: Broadcast, Name: "hierarchical-binomial", program: broadcastAlong(twoLevel(halving, star)), hierarchical: true},

	{Op: Reduce, Name: "binomial", program: reduceAlong(flat(halving))},
	{Op: Reduce, Name: "star", program: reduceAlong(flat(star)), Order: LeftFold, allPairs: true},
	{Op: Reduce, Name: "chain", program: reduceAlong(flat(chain))},
	{Op: Reduce, Name: "direct", program: reduceScatterGather(flat(star)), Order: LeftFold, splits: true, allPairs: true},

	{Op: Gather, Name: "direct", program: gather},
	{Op: Scatter, Name: "direct", program: scatter},

	{Op: AllGather, Name: "direct", program: direct.allGather, allPairs: true},
	{Op: AllGather, Name: "circulant", program: circulant.allGather},
	{Op: AllGather, Name: "ring", program: ring.allGather},
	{Op: AllGather, Name: "star", program: allGatherThroughHub, allPairs: true},
	{Op: AllGather, Name: "hierarchical", program: hierarchical.allGather, hierarchical: true},

	{Op: ReduceScatter, Name: "direct", program: direct.reduceScatter, Order: LeftFold, allPairs: true},
	{Op: ReduceScatter, Name: "circulant", program: circulant.reduceScatter},
	{Op: ReduceScatter, Name: "ring", program: ring.reduceScatter},
	{Op: ReduceScatter, Name: "star", program: reduceScatterThroughHub, Order: LeftFold, allPairs: true},
	{Op: ReduceScatter, Name: "hierarchical", program: hierarchical.reduceScatter, hierarchical: true},

	{Op: AllToAll, Name: "pairwise", program: pairwise},
	{Op: AllToAll, Name: "bruck", program: bruck, relays: true},
	{Op: AllToAll, Name: "star", program: allToAllThroughHub, relays: true, allPairs: true},

	{Op: Scan, Name: "doubling", program: scanDoubling, Order: RankOrder},
	{Op: Scan, Name: "direct", program: scanDirect, Order: LeftFold, allPairs: true},
	{Op: Scan, Name: "chain", program: scanChain, Order: LeftFold},

	{Op: ExclusiveScan, Name: "doubling", program: scanDoubling, Order: RankOrder},
	{Op: ExclusiveScan, Name: "direct", program: scanDirect, Order: LeftFold, allPairs: true},
	{Op: ExclusiveScan, Name: "chain", program: scanChain, Order: LeftFold},

	{Op: Transfer, Name: "direct", program: broadcastAlong(flat(star))},
}

// For returns the algorithms of an operation.
func For(op Operation) []*Algorithm {
	var found []*Algorithm
	for _, a := range table {
		if a.Op == op {
			found = append(found, a)
		}
	}
	return found
}

// Find returns the algorithm of an operation that has a name.
func Find(op Operation, name string) (*Algorithm, error) {
	var names []string
	for _, a := range For(op) {
		if strings.EqualFold(a.Name, name) {
			return a, nil
		}
		names = append(names, a.Name)
	}
	return nil, fmt.Errorf("%v has no algorithm %q; it has %s", op, name, strings.Join(names, ", "))
}

func (a *Algorithm) blocks(size int) int {
	if a.splits || a.Op.Shared() {
		return max(1, size-a.spares)
	}
	return 1
}

// build runs the algorithm, keeping the schedules of the ranks from first up to limit.
func (a *Algorithm) build(t *Topology, root, first, limit int, m *meter) []*Schedule {
	size := len(t.Places)
	b := &builder{op: a.Op, groups: t.Groups(), size: size, root: root, blocks: a.blocks(size), kept: make([]*Schedule, size), meter: m}
	kept := b.kept[first:limit]
	for i := range kept {
		kept[i] = newSchedule(size, b.blocks)
	}
	a.program(b)
	for _, s := range kept {
		s.guardSource()
	}
	return kept
}

// Schedule returns one rank's part. The root is 0 for an operation without one.
func (a *Algorithm) Schedule(t *Topology, root, rank int) *Schedule {
	return a.build(t, root, rank, rank+1, nil)[0]
}

// Schedules returns every rank's part.
func (a *Algorithm) Schedules(t *Topology, root int) []*Schedule {
	return a.build(t, root, 0, len(t.Places), nil)
}
