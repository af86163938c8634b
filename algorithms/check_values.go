package algorithms

import (
	"errors"
	"fmt"
	"slices"
)

const zeros = -1 // the term of a Copy with no operand

func (c *checker) evaluate(rank, id int) error {
	step := &c.schedules[rank].Steps[id]
	if step.Kind == Receive || step.Kind == Gate {
		return nil
	}
	result := symbol{term: zeros, known: true}
	for i, ref := range step.Operands {
		operand, err := c.operand(rank, id, ref)
		switch {
		case err != nil:
			return err
		case step.Kind == Fold && operand.rounded:
			return errors.New("reduces a result that is already rounded")
		case i == 0:
			result = operand
		default:
			result.term = c.intern(term{left: result.term, right: operand.term})
			result.ranks += operand.ranks
		}
	}
	if step.Kind == Fold {
		if step.Ranks != result.ranks {
			return fmt.Errorf("counts %d contributions, and has %d", step.Ranks, result.ranks)
		}
		result.partial, result.rounded = step.Partial, !step.Partial
	}
	if result.partial != step.Partial || result.partial && step.Writes {
		return errors.New("takes a partial result for a final one")
	}
	c.symbols[rank][id] = result
	return nil
}

func (c *checker) operand(rank, id int, ref Ref) (symbol, error) {
	if block, ok := ref.Source(); ok {
		if !c.op.Reads(rank, c.root) || operations[c.op].src == share && block != rank {
			return symbol{}, fmt.Errorf("reads block %d, which the rank does not have", block)
		}
		return symbol{term: c.intern(term{true, int32(rank), int32(block)}), ranks: 1, known: true}, nil
	}
	if !c.symbols[rank][ref].known || !slices.Contains(c.schedules[rank].Steps[ref].Next, int32(id)) {
		return symbol{}, errors.New("does not wait for its operand")
	}
	return c.symbols[rank][ref], nil
}

// expectation is one block of the sources of the ranks from first up to limit.
type expectation struct{ block, first, limit int }

func (c *checker) expected(rank, block int) expectation {
	switch c.op {
	case Broadcast, Scatter, Transfer:
		return expectation{block, c.root, c.root + 1}
	case Gather, AllGather:
		return expectation{block, block, block + 1}
	case AllToAll:
		return expectation{rank, block, block + 1}
	case Scan:
		return expectation{block, 0, rank + 1}
	case ExclusiveScan:
		return expectation{block, 0, rank}
	default:
		return expectation{block, 0, len(c.schedules)}
	}
}

func (c *checker) results() error {
	proved := make(map[expectation]int32)
	for rank, s := range c.schedules {
		owed := s.Blocks
		if !c.op.Writes(rank, c.root) {
			owed = 0
		} else if operations[c.op].dst == share {
			owed = 1
		}
		for id, step := range s.Steps {
			if !step.Writes {
				continue
			}
			if owed--; owed < 0 || operations[c.op].dst == share && int(step.Block) != rank {
				return fmt.Errorf("rank %d writes block %d, which it does not have", rank, step.Block)
			}
			want, got := c.expected(rank, int(step.Block)), c.symbols[rank][id]
			same, seen := proved[want]
			if !seen || same != got.term {
				if err := c.holds(got, want); err != nil {
					return fmt.Errorf("block %d of rank %d %w", step.Block, rank, err)
				}
			}
			if seen && same != got.term {
				return fmt.Errorf("block %d of rank %d is bracketed differently on another rank", step.Block, rank)
			}
			proved[want] = got.term
		}
		if owed > 0 {
			return fmt.Errorf("rank %d leaves %d blocks unwritten", rank, owed)
		}
	}
	return nil
}

func (c *checker) holds(got symbol, want expectation) error {
	var ranks, wanted []int
	leftFold, foreign := true, false
	var walk func(id int32)
	walk = func(id int32) {
		t := c.terms[id]
		if t.leaf {
			ranks, foreign = append(ranks, int(t.left)), foreign || int(t.right) != want.block
			return
		}
		leftFold = leftFold && c.terms[t.right].leaf
		walk(t.left)
		walk(t.right)
	}
	if got.term != zeros {
		walk(got.term)
	}
	for rank := want.first; rank < want.limit; rank++ {
		wanted = append(wanted, rank)
	}
	switch {
	case foreign:
		return errors.New("holds data of another block")
	case !slices.Equal(slices.Sorted(slices.Values(ranks)), wanted):
		return fmt.Errorf("holds contributions of ranks %v, not %v", ranks, wanted)
	case c.op.Reduces() && len(ranks) > 0 && !got.rounded:
		return errors.New("is never finished")
	case c.order >= RankOrder && !slices.IsSorted(ranks):
		return fmt.Errorf("is out of rank order: %v", ranks)
	case c.order == LeftFold && !leftFold:
		return errors.New("is not a left fold")
	}
	return nil
}
