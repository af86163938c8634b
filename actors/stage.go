package actors

import (
	"slices"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/cache"
)

// A chunk that goes to several ranks on this host would be copied into a ring for each. Instead it is
// copied once, to a region of the node's own, and they all pull it from there. When that is full, the rings serve.

const (
	stageSlots = 16
	// Under minStaged bytes, waiting for the readers costs more than the copies.
	minStaged = 96 << 10
)

// stage is that region. The slot that was freed last is used first, since it is the likeliest to be in the cache.
type stage struct {
	*region
	free [][]byte
}

// staged is a lane's copy of a value.
type staged struct {
	ref  algorithms.Ref
	data []byte
}

// fansOut reports, for each step, whether it is one of several Sends of a value to ranks that share memory with this one.
func (n *node) fansOut(r *route) []bool {
	isNear := func(step *algorithms.Step) bool {
		return step.Kind == algorithms.Send && n.sharesMemory(r.members[step.Peer])
	}
	sends, fans := make(map[algorithms.Ref]int), make([]bool, len(r.Steps))
	for i := range r.Steps {
		if step := &r.Steps[i]; isNear(step) {
			sends[step.Operands[0]]++
		}
	}
	for i := range r.Steps {
		fans[i] = isNear(&r.Steps[i]) && sends[r.Steps[i].Operands[0]] > 1
	}
	return fans
}

// openStage makes the stage at its first use. One that cannot be made has no slots.
func (n *node) openStage() *stage {
	if n.stage != nil {
		return n.stage
	}
	r, err := n.newRegion(stageSlots * algorithms.MaxChunkSize)
	if n.stage = new(stage); err == nil {
		n.stage.region, n.stage.free = r, slices.Collect(slices.Chunk(r.memory[regionHeader:], algorithms.MaxChunkSize))
	}
	return n.stage
}

func (n *node) closeStage() {
	if n.stage != nil && n.stage.region != nil {
		_ = n.freeRegion(n.stage.region) // It fails only for what is not mapped.
	}
}

// onStage returns a copy of a Send's chunk that its receiver can pull, or nil.
func (c *collective) onStage(at *cell, data []byte) []byte {
	if len(data) < minStaged {
		return nil
	}
	s, l, ref := c.node.openStage(), at.lane, at.step.Operands[0]
	if s.region == nil || !c.node.canRead(c.route.members[at.step.Peer], s.region) {
		return nil
	}
	for _, value := range l.staged {
		if value.ref == ref {
			return value.data
		}
	}
	last := len(s.free) - 1
	if last < 0 {
		return nil
	}
	slot := s.free[last][:len(data)]
	s.free, l.staged = s.free[:last], append(l.staged, staged{ref, slot})
	cache.Copy(slot, data)
	return slot
}

// unstage frees a lane's slots, once they have been read or the job is over.
func (c *collective) unstage(l *lane) {
	for _, value := range l.staged {
		c.node.stage.free = append(c.node.stage.free, value.data)
	}
	l.staged = l.staged[:0]
}
