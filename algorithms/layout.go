package algorithms

import "slices"

// Span is a block's place in a buffer, in elements.
type Span struct{ Offset, Len int }

// Layout places every block in the two buffers of one rank. Blocks that the rank
// only passes on have a length too.
type Layout struct{ Src, Dst []Span }

// Shares gives the length of each rank's block: Counts, or else Each for all.
type Shares struct {
	Each   int
	Counts []int
}

// Of returns the length of a rank's block.
func (s Shares) Of(rank int) int {
	if s.Counts != nil {
		return s.Counts[rank]
	}
	return s.Each
}

// Before returns the total length of the blocks of lower ranks.
func (s Shares) Before(rank int) int {
	if s.Counts == nil {
		return s.Each * rank
	}
	total := 0
	for _, count := range s.Counts[:rank] {
		total += count
	}
	return total
}

// Lengths returns how long a rank's buffers must be, if it uses them. An operation
// without shares takes its length from Each. Only an all-to-all has different
// shares going out and coming in.
func (op Operation) Lengths(rank, size int, out, in Shares) (src, dst int) {
	return operations[op].src.length(rank, size, out), operations[op].dst.length(rank, size, in)
}

func (e extent) length(rank, size int, s Shares) int {
	if e == shares {
		return s.Before(size)
	}
	return s.Of(rank)
}

// InPlace returns where src starts, counted from the start of dst, in a call that works in place.
func (op Operation) InPlace(rank int, s Shares) int {
	switch o := operations[op]; o.src {
	case o.dst:
		return 0
	case share:
		return s.Before(rank)
	default:
		return -s.Before(rank)
	}
}

// Cut lays out a call, reusing the layout's memory.
func (l *Layout) Cut(op Operation, blocks int, out, in Shares) {
	l.Src = operations[op].src.cut(l.Src, blocks, out)
	l.Dst = operations[op].dst.cut(l.Dst, blocks, in)
}

func (e extent) cut(spans []Span, blocks int, s Shares) []Span {
	spans = slices.Grow(spans[:0], blocks)[:blocks]
	if e == whole {
		cutEvenly(spans, s.Each)
		return spans
	}
	offset := 0
	for block := range spans {
		spans[block] = Span{offset, s.Of(block)}
		if e == shares {
			offset += s.Of(block)
		}
	}
	return spans
}

func cutEvenly(spans []Span, count int) {
	each := count
	if len(spans) > 1 {
		each = (count + len(spans) - 1) / len(spans)
	}
	if each > 1024 {
		each = (each + 63) &^ 63 // Blocks start on cache lines.
	}
	for block := range spans {
		offset := min(block*each, count)
		spans[block] = Span{offset, min(each, count-offset)}
	}
}
