// Package algorithms turns a call and a topology into one rank's schedule. It does
// no I/O, touches no data and reads no clock.
//
// An algorithm describes how values move and combine across the whole group, and a
// builder keeps the steps that fall to one rank. So sends always meet their receives,
// and the same pass yields the algorithm's cost.
package algorithms

import (
	"fmt"
	"strings"
)

// Operation is a kind of call.
type Operation uint8

// The operations. Those with a share per rank take equal or unequal shares.
const (
	Barrier Operation = iota + 1
	Broadcast
	AllReduce
	Reduce
	Gather
	Scatter
	AllGather
	ReduceScatter
	AllToAll
	Scan
	ExclusiveScan
	// Transfer is a send with its receive: an operation of two ranks, from the first to the second.
	Transfer
)

// extent says how much of a call's data one buffer holds.
type extent uint8

const (
	whole  extent = iota // all of it, cut into as many blocks as the algorithm likes
	share                // one rank's block
	shares               // a block for each rank, in rank order
)

var operations = [...]struct {
	name            string
	src, dst        extent
	rooted, reduces bool
}{
	Barrier:       {name: "barrier"},
	Broadcast:     {name: "broadcast", rooted: true},
	AllReduce:     {name: "all-reduce", reduces: true},
	Reduce:        {name: "reduce", rooted: true, reduces: true},
	Gather:        {name: "gather", src: share, dst: shares, rooted: true},
	Scatter:       {name: "scatter", src: shares, dst: share, rooted: true},
	AllGather:     {name: "all-gather", src: share, dst: shares},
	ReduceScatter: {name: "reduce-scatter", src: shares, dst: share, reduces: true},
	AllToAll:      {name: "all-to-all", src: shares, dst: shares},
	Scan:          {name: "scan", reduces: true},
	ExclusiveScan: {name: "exclusive-scan", reduces: true},
	Transfer:      {name: "transfer"},
}

// Valid reports whether op is one of the operations.
func (op Operation) Valid() bool { return op >= Barrier && op <= Transfer }

func (op Operation) String() string {
	if !op.Valid() {
		return fmt.Sprintf("operation(%d)", op)
	}
	return operations[op].name
}

// Rooted reports whether the operation has a root.
func (op Operation) Rooted() bool { return operations[op].rooted }

// Reduces reports whether the operation takes a reduction.
func (op Operation) Reduces() bool { return operations[op].reduces }

// Shared reports whether the operation has a share for each rank.
func (op Operation) Shared() bool { return operations[op].src != whole }

// Reads reports whether a rank gives data to the operation.
func (op Operation) Reads(rank, root int) bool {
	return rank == root || op != Broadcast && op != Scatter && op != Transfer
}

// Writes reports whether a rank gets data from the operation.
func (op Operation) Writes(rank, root int) bool {
	switch op {
	case Broadcast, Transfer:
		return rank != root
	case Reduce, Gather:
		return rank == root
	default:
		return true
	}
}

// Operations returns every operation.
func Operations() (all []Operation) {
	for op := Barrier; op.Valid(); op++ {
		all = append(all, op)
	}
	return all
}

// ParseOperation reads an operation's name, in any letter case and with or without its hyphens.
func ParseOperation(name string) (Operation, error) {
	bare := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	var names []string
	for _, op := range Operations() {
		names = append(names, op.String())
		if strings.EqualFold(bare(name), bare(op.String())) {
			return op, nil
		}
	}
	return 0, fmt.Errorf("there is no operation %q; there are %s", name, strings.Join(names, ", "))
}
