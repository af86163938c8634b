package sweep

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/executor"
	"github.com/muster/muster/sim"
)

// state is what RunSteps keeps equal. Its digest covers every step, with the view that made it.
type state struct {
	Steps, Digest uint64
	Done          bool
}

// savedCopies makes a saved state span several chunks.
const savedCopies = 24

func (m *member) runSteps(ctx context.Context, g *muster.Group) error {
	var prepared state
	m.state.Digest = uint64(m.process) // RunSteps must start everyone from one of these.
	steps := muster.Steps{
		Done: func() bool { return m.state.Done },
		Work: func(ctx context.Context, g *muster.Group) (err error) {
			prepared, err = m.step(ctx, g)
			return err
		},
		Commit: func() { m.commit(ctx, prepared) },
		Save: func() ([]byte, error) {
			saved, err := binary.Append(nil, binary.LittleEndian, m.state)
			return bytes.Repeat(saved, savedCopies), err
		},
		Load: func(saved []byte) error {
			if !bytes.Equal(saved, bytes.Repeat(saved[:len(saved)/savedCopies], savedCopies)) {
				return m.violate(ctx, "a damaged state was loaded")
			}
			_, err := binary.Decode(saved, binary.LittleEndian, &m.state)
			return err
		},
	}
	g, err := muster.RunSteps(ctx, g, steps)
	for is[*executor.Panic](err) && m.wrong == nil { // The member at fault gets its own error, and may go on.
		g, err = muster.RunSteps(ctx, g, steps)
	}
	if errors.Is(err, muster.ErrStateLost) && slices.ContainsFunc(g.View().Members, m.survivesWithState) {
		return m.violate(ctx, "the state is said to be lost, but a survivor has it: %v", err)
	}
	return err
}

func (j *job) survivesWithState(other muster.Member) bool {
	process, _ := strconv.Atoi(other.ID)
	m := j.members[process]
	return m != nil && other.PreviousRank >= 0 && m.state.Steps > 0 && m.state.Steps == uint64(len(j.committed))
}

func (m *member) step(ctx context.Context, g *muster.Group) (next state, err error) {
	if steps := m.state.Steps; steps > uint64(len(m.committed)) || steps > 0 && m.committed[steps-1] != m.state.Digest {
		return next, m.violate(ctx, "step %d begins from a state that was never committed", steps+1)
	}
	// Members whose states differ draw different calls.
	r, err := m.beginRound(ctx, g, m.state.Digest)
	if err != nil {
		return next, err
	}
	sim.Sleep(ctx, m.drawRest(r))
	if m.subgroups && r.IntN(4) == 0 {
		err = m.callInNewPart(ctx, g, r)
	} else {
		err = m.makeCalls(ctx, g, r)
	}
	if err != nil {
		return next, err
	}
	digest := fnv.New64a()
	_, _ = fmt.Fprint(digest, m.state.Digest, " ", g.View().Number, " ", g.Size())
	next = state{Steps: m.state.Steps + 1, Digest: digest.Sum64()}
	next.Done, err = m.voteToFinish(ctx, g)
	return next, err
}

func (m *member) commit(ctx context.Context, next state) {
	if next.Steps == uint64(len(m.committed))+1 {
		m.committed = append(m.committed, next.Digest)
	}
	switch {
	case next.Steps != m.state.Steps+1:
		_ = m.violate(ctx, "a step was committed after step %d that had not been prepared", m.state.Steps)
	case m.committed[next.Steps-1] != next.Digest:
		_ = m.violate(ctx, "two verdicts on step %d: it was committed here, and in another form elsewhere", next.Steps)
	}
	m.state = next
}
