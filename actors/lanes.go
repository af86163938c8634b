package actors

import (
	"slices"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/kernels"
	"github.com/muster/muster/internal/workbench"
)

// lane is one run of the schedule, on one chunk of every block.
type lane struct {
	cells   []cell
	pending int
}

// cell is the state of one step in one lane, and the value that it made.
type cell struct {
	waits, uses int32
	size        int32 // of the step's value, in bytes
	// done is set for a Receive that has arrived, and for a Send that a link has taken.
	done bool
	// offered is set for a Send whose receiver has yet to say that it has pulled the chunk.
	offered bool
	// The value is in packet, in a device's slot, or else in data, which is scratch memory, part of dst, or pulled.
	scratch bool
	packet  *env.Packet
	slot    *workbench.Slot
	data    []byte
	pulled  pulled
}

type cellRef struct {
	chunk int
	step  int32
}

func (c *collective) lane(chunk int) *lane { return &c.lanes[chunk&(len(c.lanes)-1)] }

func (c *collective) cell(at cellRef) *cell { return &c.lane(at.chunk).cells[at.step] }

// part returns one chunk of a block of a buffer.
func (c *collective) part(buffer []byte, span algorithms.Span, chunk int) []byte {
	count := c.count(span, chunk)
	if count == 0 {
		return nil
	}
	return buffer[(span.Offset+chunk*c.chunkLen)*c.elemSize:][:count*c.elemSize]
}

// destination returns where one chunk of a block of dst is written.
func (c *collective) destination(block int32, chunk int) []byte {
	if o := c.offload; o.staged() && !o.dstOnHost {
		return c.stagedPart(o.dstAt[block], c.layout.Dst[block], chunk)
	}
	return c.part(c.dst, c.layout.Dst[block], chunk)
}

// onDevice reports whether a step's value is in the device workspace.
func (c *collective) onDevice(at cellRef) bool {
	return c.offload != nil && c.offload.direct && c.cell(at).size > 0
}

// travels reports whether a transfer has a frame. An empty block still sends its first,
// so that the digests of a call on no data are compared too.
func (c *collective) travels(step *algorithms.Step, chunk int) bool {
	return chunk == 0 || c.span(step).Len > chunk*c.chunkLen
}

func (c *collective) waits(step *algorithms.Step) int32 {
	waits := step.Waits
	if c.inPlace {
		waits += step.WaitsInPlace
	}
	if step.Kind != algorithms.Receive {
		waits += c.held
	}
	return waits
}

func (c *collective) openLane() {
	chunk, steps, j := c.opened, c.route.Steps, c.job
	l := c.lane(chunk)
	cells := slices.Grow(l.cells[:0], len(steps))[:len(steps)]
	l.cells, l.pending = cells, len(steps)+2*int(c.held)
	for i := range steps {
		cell, step := &cells[i], &steps[i]
		if cell.waits, cell.uses, cell.done, cell.offered = c.waits(step), step.Uses, false, false; chunk == 0 {
			cell.size = j.firstSizes[i]
		} else {
			cell.size = j.size(step, chunk)
		}
	}
	c.opened++
	for i := range steps {
		if c.waits(&steps[i]) == 0 && (steps[i].Kind != algorithms.Receive || chunk > 0) {
			c.enable(cellRef{chunk, int32(i)})
		}
	}
	if c.offload != nil && c.offload.gates == 0 {
		c.load(chunk)
	}
}

// enable starts a step that waits for no other.
func (c *collective) enable(at cellRef) {
	switch step := &c.route.Steps[at.step]; {
	case step.Kind == algorithms.Fold || step.Kind == algorithms.Copy:
		c.ready.Push(at)
	case step.Kind == algorithms.Gate || !c.travels(step, at.chunk):
		c.cell(at).done = true
		c.complete(at)
	case step.Kind == algorithms.Send:
		c.send(at)
	}
}

// complete frees the values that a step was the last to use, and enables what waited for it.
func (c *collective) complete(at cellRef) {
	l, step := c.lane(at.chunk), &c.route.Steps[at.step]
	for _, operand := range step.Operands {
		if operand >= 0 {
			if l.cells[operand].uses--; l.cells[operand].uses == 0 {
				c.drop(&l.cells[operand])
			}
		}
	}
	if len(step.Next) > 0 {
		c.signal(at.chunk, step.Next)
	}
	if c.inPlace {
		c.signal(at.chunk, step.Overwriter)
	}
	c.countDown(at.chunk)
}

// countDown counts one of a lane's steps as done.
func (c *collective) countDown(chunk int) {
	l := c.lane(chunk)
	if l.pending--; l.pending == 1 && c.offload != nil {
		c.store(chunk)
	}
}

func (c *collective) signal(chunk int, steps []int32) {
	cells := c.lane(chunk).cells
	for _, next := range steps {
		if cells[next].waits--; cells[next].waits == 0 {
			c.enable(cellRef{chunk, next})
		}
	}
}

func (c *collective) drop(cell *cell) {
	switch {
	case cell.packet != nil && cell.done:
		cell.packet.Release()
	case cell.packet != nil:
		cell.packet.Landing = nil
	case cell.scratch:
		c.node.buffers.Put(cell.data)
	case cell.pulled.mapping != nil:
		c.letGo(cell)
	case cell.slot != nil:
		c.offload.device.returnSlot(cell.slot)
		cell.slot = nil
	}
	cell.packet, cell.data, cell.scratch = nil, nil, false
}

// dropValues gives back all that an unfinished job has borrowed.
func (c *collective) dropValues() {
	for chunk := c.base; chunk < c.opened; chunk++ {
		cells := c.lane(chunk).cells
		for i := range cells {
			c.drop(&cells[i])
		}
	}
	for c.ready.Len() > 0 {
		c.ready.Pop()
	}
	clear(c.operands)
}

// value returns an operand's bytes, which are good until the links next have a turn.
func (c *collective) value(ref algorithms.Ref, chunk int) []byte {
	if block, ok := ref.Source(); ok && c.offload.staged() {
		return c.stagedPart(c.offload.srcAt[block], c.layout.Src[block], chunk)
	} else if ok {
		return c.part(c.src, c.layout.Src[block], chunk)
	}
	cell := c.cell(cellRef{chunk, int32(ref)})
	if cell.packet != nil {
		return cell.packet.Payload
	}
	return cell.data
}

// compute runs a Fold or a Copy.
func (c *collective) compute(at cellRef) {
	if c.onDevice(at) {
		c.computeOnDevice(at)
		return
	}
	step, cell := &c.route.Steps[at.step], c.cell(at)
	var result []byte
	if step.Writes {
		result = c.destination(step.Block, at.chunk)
	} else if cell.size > 0 {
		result, cell.scratch = c.node.buffers.Get(int(cell.size)), true
	}
	if step.Uses > 0 {
		cell.data = result
	}
	switch {
	case len(result) == 0:
	case step.Kind == algorithms.Fold:
		c.fold(step, at.chunk, result)
	case len(step.Operands) == 0:
		clear(result)
	default:
		copy(result, c.value(step.Operands[0], at.chunk)) // Free if the chunk landed there.
	}
	if !c.hasPulled || c.operandsAreIntact(at) {
		c.complete(at)
	} else if cell.scratch {
		cell.data = result // So that it is given back.
	}
}

func (c *collective) fold(step *algorithms.Step, chunk int, result []byte) {
	c.operands = c.operands[:0]
	for _, ref := range step.Operands {
		c.operands = append(c.operands, kernels.Operand{Data: c.value(ref, chunk), Partial: ref >= 0 && c.route.Steps[ref].Partial})
	}
	if step.Partial {
		c.reduction.Combine(result, c.operands, &c.node.scratch)
	} else {
		c.reduction.Finish(result, c.operands, int(step.Ranks), &c.node.scratch)
	}
	clear(c.operands)
}
