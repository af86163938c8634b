package algorithms

// Kind is what a step does.
type Kind uint8

// The kinds of step.
const (
	// Send gives its operand to a peer.
	Send Kind = iota
	// Receive takes a value from a peer.
	Receive
	// Fold reduces its operands from left to right.
	Fold
	// Copy writes its operand to the destination, or zeros if it has none.
	Copy
	// Gate does nothing. It holds back sends that are better made together.
	Gate
)

// Ref names a value: the result of a step if it is not negative, else a block of the source.
type Ref int32

// Source returns the block of the source that r names, if it names one.
func (r Ref) Source() (block int, ok bool) { return int(^r), r < 0 }

// Step is one node of a schedule. No value is written twice, so a step may run
// as soon as those that it waits for have.
type Step struct {
	Kind Kind
	// Partial says that the value is in the accumulator type.
	Partial bool
	// Writes says that the result is Block of the destination.
	Writes bool
	// Block gives the value's length.
	Block int32
	// Peer indexes Schedule.Peers, and Transfer counts the values sent that way before this one.
	Peer, Transfer int32
	// Ranks is how many contributions a Fold's result holds.
	Ranks    int32
	Operands []Ref

	// Waits is how many steps name this one in Next, and WaitsInPlace in Overwriter.
	Waits, WaitsInPlace int32
	// Uses is how many steps have this one's result as an operand.
	Uses int32
	Next []int32
	// Overwriter lists the steps that, in place, destroy a block that this one reads.
	Overwriter []int32
	// Landing is the Copy that puts a Receive's value in the destination, or -1.
	Landing int32
}

// Peer is a rank that a schedule exchanges values with.
type Peer struct {
	Rank int
	// Sends and Receives list steps, by their Transfer.
	Sends, Receives []int32
}

// Schedule is one rank's part in a call. The interpreter runs it once per chunk:
// run k handles the k-th chunk of every block.
type Schedule struct {
	Blocks int
	Steps  []Step
	Peers  []Peer
	// PeerOf maps a rank to its index in Peers, or to -1.
	PeerOf []int32
}

func newSchedule(size, blocks int) *Schedule {
	s := &Schedule{Blocks: blocks, PeerOf: make([]int32, size)}
	for rank := range s.PeerOf {
		s.PeerOf[rank] = -1
	}
	return s
}

func (s *Schedule) add(step Step) Ref {
	id := int32(len(s.Steps))
	step.Landing = -1
	s.Steps = append(s.Steps, step)
	for _, operand := range step.Operands {
		if operand >= 0 {
			s.Steps[operand].Uses++
			s.order(int32(operand), id)
		}
	}
	return Ref(id)
}

func (s *Schedule) order(first, then int32) {
	s.Steps[first].Next = append(s.Steps[first].Next, then)
	s.Steps[then].Waits++
}

// addTransfer adds a Send to, or a Receive from, a rank.
func (s *Schedule) addTransfer(rank int, step Step) Ref {
	if s.PeerOf[rank] < 0 {
		s.PeerOf[rank] = int32(len(s.Peers))
		s.Peers = append(s.Peers, Peer{Rank: rank})
	}
	step.Peer = s.PeerOf[rank]
	list := &s.Peers[step.Peer].Sends
	if step.Kind == Receive {
		list = &s.Peers[step.Peer].Receives
	}
	step.Transfer = int32(len(*list))
	*list = append(*list, int32(len(s.Steps)))
	return s.add(step)
}

// gate makes each of the sends wait until all of them can go.
func (s *Schedule) gate(sends []int32) {
	gate := int32(s.add(Step{Kind: Gate}))
	for _, send := range sends {
		if operand := s.Steps[send].Operands[0]; operand >= 0 {
			s.order(int32(operand), gate)
		}
		s.order(gate, send)
	}
}

// guardSource makes the step that writes a block wait, in place, for all that read it.
func (s *Schedule) guardSource() {
	writer := make(map[int]int32)
	for id, step := range s.Steps {
		if step.Writes {
			writer[int(step.Block)] = int32(id)
		}
	}
	for id := range s.Steps {
		for _, operand := range s.Steps[id].Operands {
			block, isSource := operand.Source()
			if w, written := writer[block]; isSource && written && w != int32(id) {
				s.Steps[id].Overwriter = append(s.Steps[id].Overwriter, w)
				s.Steps[w].WaitsInPlace++
			}
		}
	}
}
