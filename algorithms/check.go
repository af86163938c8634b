package algorithms

import (
	"fmt"
	"slices"
)

// Check runs every rank's schedule on symbols in place of data. It proves that:
//
//   - each result holds exactly the contributions that it should, once each, in the order promised;
//   - ranks with the same result have the same expression tree, and so the same bits;
//   - a result is rounded once, and an average divided by the right number;
//   - in place, no block is overwritten while a step may still read it;
//   - no step waits for ever.
//
// The last is shown for one chunk, which covers any credit limit: a rank always takes
// in a chunk that it has granted, and always grants the oldest unfinished one.
func Check(op Operation, order Order, root int, schedules []*Schedule) error {
	c := &checker{op: op, order: order, root: root, schedules: schedules, interned: make(map[term]int32)}
	for _, stage := range []func() error{c.pair, c.guarded, c.run, c.results} {
		if err := stage(); err != nil {
			return err
		}
	}
	return nil
}

// term is a block of a rank's source, or the reduction of two terms.
type term struct {
	leaf        bool
	left, right int32 // of a leaf: the rank, and the block
}

type symbol struct {
	term             int32
	ranks            int32
	partial, rounded bool
	known            bool
}

type checker struct {
	op        Operation
	order     Order
	root      int
	schedules []*Schedule

	terms    []term
	interned map[term]int32
	symbols  [][]symbol // by rank and step
}

func (c *checker) intern(t term) int32 {
	id, ok := c.interned[t]
	if !ok {
		id = int32(len(c.terms))
		c.interned[t], c.terms = id, append(c.terms, t)
	}
	return id
}

// counterpart returns the peer's entry for a rank, which is empty if it has none.
func (c *checker) counterpart(rank, peer int) Peer {
	if s := c.schedules[peer]; s.PeerOf[rank] >= 0 {
		return s.Peers[s.PeerOf[rank]]
	}
	return Peer{}
}

func (c *checker) pair() error {
	for rank, s := range c.schedules {
		for _, peer := range s.Peers {
			other := c.counterpart(rank, peer.Rank)
			if len(peer.Sends) != len(other.Receives) || len(peer.Receives) != len(other.Sends) {
				return fmt.Errorf("ranks %d and %d have unpaired transfers", rank, peer.Rank)
			}
			for i, id := range peer.Sends {
				send, receive := s.Steps[id], c.schedules[peer.Rank].Steps[other.Receives[i]]
				if send.Partial != receive.Partial || send.Block != receive.Block && c.op != AllToAll {
					return fmt.Errorf("transfer %d from rank %d to %d has different lengths at its ends", i, rank, peer.Rank)
				}
			}
		}
	}
	return nil
}

func (c *checker) guarded() error {
	for rank, s := range c.schedules {
		writer := make(map[int]int32)
		for id, step := range s.Steps {
			if !step.Writes {
				continue
			}
			if _, twice := writer[int(step.Block)]; twice {
				return fmt.Errorf("rank %d writes block %d twice", rank, step.Block)
			}
			writer[int(step.Block)] = int32(id)
		}
		for id, step := range s.Steps {
			if (step.Kind == Receive || step.Kind == Fold) && step.Uses == 0 && !step.Writes {
				return fmt.Errorf("step %d of rank %d makes a value that nothing uses, or frees", id, rank)
			}
			for _, operand := range step.Operands {
				block, isSource := operand.Source()
				if w, written := writer[block]; isSource && written && w != int32(id) && !slices.Contains(step.Overwriter, w) {
					return fmt.Errorf("in place, rank %d may overwrite block %d before reading it", rank, block)
				}
			}
		}
	}
	return nil
}

// run executes the steps in an order that their dependencies allow, as if in place.
func (c *checker) run() error {
	type place struct{ rank, step int }
	var ready []place
	waits := make([][]int32, len(c.schedules))
	c.symbols = make([][]symbol, len(c.schedules))
	release := func(rank int, id int32) {
		if waits[rank][id]--; waits[rank][id] == 0 {
			ready = append(ready, place{rank, int(id)})
		}
	}
	for rank, s := range c.schedules {
		waits[rank], c.symbols[rank] = make([]int32, len(s.Steps)), make([]symbol, len(s.Steps))
		for id, step := range s.Steps {
			waits[rank][id] = step.Waits + step.WaitsInPlace + 1
			if step.Kind != Receive {
				release(rank, int32(id))
			}
		}
	}
	for len(ready) > 0 {
		at := ready[len(ready)-1]
		ready = ready[:len(ready)-1]
		s := c.schedules[at.rank]
		step := &s.Steps[at.step]
		if err := c.evaluate(at.rank, at.step); err != nil {
			return fmt.Errorf("step %d of rank %d %w", at.step, at.rank, err)
		}
		if step.Kind == Send {
			peer := s.Peers[step.Peer].Rank
			receive := c.counterpart(at.rank, peer).Receives[step.Transfer]
			c.symbols[peer][receive] = c.symbols[at.rank][at.step]
			release(peer, receive)
		}
		for _, next := range slices.Concat(step.Next, step.Overwriter) {
			release(at.rank, next)
		}
	}
	for rank := range waits {
		if id := slices.IndexFunc(waits[rank], func(n int32) bool { return n > 0 }); id >= 0 {
			return fmt.Errorf("deadlock: step %d of rank %d never runs", id, rank)
		}
	}
	return nil
}
