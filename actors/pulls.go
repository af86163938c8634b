package actors

import (
	"fmt"
	"slices"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/cache"
	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

// A chunk that lies in a region is not copied: its frame says where it is, the receiver reads it
// there, and the Send is complete when the receiver says so. A call that fails cannot wait for that,
// so it bumps a generation word before it returns. A reader checks the word after reading, and
// before it uses what it has read. So one that was stopped halfway gets an error, never a wrong result.

// minPull is the least that is worth the wait for an answer.
const minPull = 16 << 10

// pulled is a Receive whose value lies in a peer's region.
type pulled struct {
	*mapping
	generation uint64
	word       uint32
}

// mayWait reports whether a Send can be left open until its receiver has used the chunk. In place,
// the step that overwrites the block waits for it, and the receiver might be waiting for that step.
// Not so where the step only copies the block to itself, or copies in an all-reduce's result.
func (c *collective) mayWait(step *algorithms.Step) bool {
	return !c.inPlace || !slices.ContainsFunc(step.Overwriter, func(id int32) bool {
		writer := &c.route.Steps[id]
		if writer.Kind != algorithms.Copy || len(writer.Next) > 0 {
			return true
		}
		return c.plan.Algorithm.Op != algorithms.AllReduce && !slices.Equal(writer.Operands, step.Operands)
	})
}

// offerPull sends the place of a chunk, and reports whether it could.
func (c *collective) offerPull(at *cell, data []byte) bool {
	n, step := c.node, at.step
	index, found := n.findRegion(data)
	if !found && !c.route.fansOut[at.id] || !c.mayWait(step) {
		return false
	}
	if !found {
		if data = c.onStage(at, data); data == nil {
			return false
		}
		index, _ = n.findRegion(data)
	} else if !n.canRead(c.route.members[step.Peer], n.regions[index]) {
		return false
	}
	if len(c.exposed) == 0 {
		if c.word, found = n.words.take(); !found {
			return false
		}
	}
	r := n.regions[index]
	if !slices.Contains(c.exposed, r) {
		c.exposed = append(c.exposed, r)
	}
	at.offered = true
	c.refer(at, messages.Frame_MAPPED_CHUNK, messages.Place{
		Region: r.serial, Offset: uint64(addressOf(data) - addressOf(r.memory)), Size: uint32(len(data)),
		Word: c.word, Generation: generationOf(r.memory, c.word).Load(),
	}.Append)
	return true
}

// takePulled takes a receiver's word that it is done with a chunk.
func (c *collective) takePulled(peer int32, p *env.Packet) (fits bool) {
	sends, transfer, chunk := c.route.Peers[peer].Sends, int(p.Transfer&^lengthsStage), int(p.Chunk)
	if transfer >= len(sends) || chunk < c.base || chunk >= c.opened {
		return false
	}
	at := c.cell(chunk, sends[transfer])
	if fits = at.offered; fits {
		at.offered = false
		c.delivered(at)
	}
	return fits
}

// endPulls keeps readers from trusting what they read from now on, unless they have all finished.
func (c *collective) endPulls(failed bool) {
	for _, r := range c.exposed {
		if failed {
			word := generationOf(r.memory, c.word)
			word.Add(1)
			word.Load() // On ARMv8.0, a later write to the chunk could pass the Add alone.
		}
	}
	c.node.words.put(c.word)
	clear(c.exposed)
	c.exposed = c.exposed[:0]
}

// pull takes a Receive's frame that gives a place.
func (c *collective) pull(at *cell, place messages.Place) {
	step := at.step
	rank := c.route.ranks[step.Peer]
	l := c.route.members[step.Peer].linkOn(0)
	if l == nil {
		c.lost(rank)
		return
	}
	m := l.mapped[place.Region]
	if m == nil || place.Offset < regionHeader || place.Offset > uint64(len(m.memory)) || uint64(place.Size) > uint64(len(m.memory))-place.Offset {
		c.withdrawn(rank)
		return
	}
	m.users, c.hasPulled = m.users+1, true
	at.done, at.data, at.pulled = true, m.memory[place.Offset:][:place.Size], pulled{m, place.Generation, place.Word}
	c.received += int(at.size)
	if !slices.ContainsFunc(step.Next, func(id int32) bool { return c.route.Steps[id].Kind == algorithms.Send }) || c.takeHome(at) {
		c.complete(at)
	}
}

// takeHome copies a chunk that is to be passed on, since it must be checked first. In dst, others can pull it in turn.
func (c *collective) takeHome(at *cell) (intact bool) {
	step := at.step
	theirs := at.data
	if at.data = c.landing(at); at.data == nil {
		at.data, at.scratch = c.node.buffers.Get(int(at.size)), true
	}
	cache.Copy(at.data, theirs)
	if intact = c.isIntact(at); !intact {
		c.withdrawn(c.route.ranks[step.Peer])
	}
	c.letGo(at)
	return intact
}

func (c *collective) isIntact(cell *cell) bool {
	c.fence.Add(1) // The reads of the chunk must come before that of the word.
	return generationOf(cell.pulled.memory, cell.pulled.word).Load() == cell.pulled.generation
}

// operandsAreIntact follows a step that may have read a peer's region, and gives up if they are not.
func (c *collective) operandsAreIntact(at *cell) bool {
	for _, ref := range at.step.Operands {
		if ref >= 0 {
			if cell := &at.lane.cells[ref]; cell.pulled.mapping != nil && !c.isIntact(cell) {
				c.withdrawn(c.route.ranks[cell.step.Peer])
				return false
			}
		}
	}
	return true
}

// withdrawn halts until the rank's own account of its failure comes, which is on its way unless the rank is lost.
func (c *collective) withdrawn(rank int) {
	c.halt()
	key := c.key()
	c.node.Clock.After(lastFrames/2, func() {
		failure := aborted(fmt.Errorf("rank %d gave the call up while its buffer was being read", rank))
		if c.group.gone[rank] != nil || c.group.members[rank].gone != nil {
			failure = &messages.Failure{Cause: messages.Failure_PEER_LOST, Ranks: []int32{int32(rank)}}
		}
		c.group.tell(trouble{key: key, failure: failure})
	})
}

// letGo ends the use of a peer's region, and tells the peer if the job goes on.
func (c *collective) letGo(cell *cell) {
	p := cell.pulled
	cell.pulled = pulled{}
	p.users--
	if c.node.unmapIfUnused(p.mapping); c.state == running {
		c.notify(cell.step.Peer, messages.Frame_PULLED, cell.lane.chunk, cell.step.Transfer)
	}
}
