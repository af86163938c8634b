package actors

import (
	"slices"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/workbench"
)

// lane is one run of the schedule, on one chunk of every block.
type lane struct {
	route   *route // that the cells are for
	cells   []cell
	staged  []staged
	chunk   int
	pending int
}

// cell is the state of one step in one lane, and the value that it made.
type cell struct {
	tally
	step      *algorithms.Step
	lane      *lane
	nextReady *cell
	id        int32

	// The value is in packet, in a device's slot, or else in data, which is scratch memory, part of dst, or pulled.
	scratch bool
	packet  *env.Packet
	data    []byte
	slot    *workbench.Slot
	pulled  pulled
}

// tally is the part of a cell that is set anew for each chunk.
type tally struct {
	waits, uses int32
	// size is the bytes in the step's value, and plain is that as elements, where the value is a partial result.
	size, plain int32
	// done is set for a Receive that has arrived, and for a Send that a link has taken.
	done bool
	// offered is set for a Send whose receiver has yet to say that it has pulled the chunk.
	offered bool
}

func (c *collective) lane(chunk int) *lane { return &c.lanes[chunk&(len(c.lanes)-1)] }

func (c *collective) cell(chunk int, step int32) *cell { return &c.lane(chunk).cells[step] }

// onDevice reports whether a step's value is in the device workspace.
func (c *collective) onDevice(at *cell) bool {
	return c.offload != nil && c.offload.direct && at.size > 0
}

// travels reports whether a transfer has a frame. An empty block still sends its first,
// so that the digests of a call on no data are compared too.
func (c *collective) travels(step *algorithms.Step, chunk int) bool {
	return chunk == 0 || c.span(step).Len > chunk*c.chunkLen
}

// travels is the same for a step of an open lane, whose size is known.
func (c *cell) travels() bool { return c.lane.chunk == 0 || c.size > 0 }

func (l *lane) wire(r *route) {
	l.route, l.cells = r, slices.Grow(l.cells[:0], len(r.Steps))[:len(r.Steps)]
	for i := range l.cells {
		l.cells[i] = cell{step: &r.Steps[i], lane: l, id: int32(i)}
	}
}

func (c *collective) openLane() {
	chunk, j := c.opened, c.job
	l := c.lane(chunk)
	if l.route != j.route {
		l.wire(j.route)
	}
	cells := l.cells
	l.chunk, l.pending = chunk, len(cells)+2*int(c.held)
	for i, first := range j.first[:len(cells)] {
		cells[i].tally = first
	}
	if chunk > 0 || j.inPlace || c.held > 0 {
		c.adjust(l)
	}
	if c.opened++; c.held > 0 {
		c.skipEmptyReceives(l)
		if c.offload.gates == 0 {
			c.load(l)
		}
		return
	}
	for _, root := range j.roots {
		if at := &cells[root]; !j.inPlace || at.step.WaitsInPlace == 0 {
			c.enable(at)
		}
	}
	if chunk > 0 {
		c.skipEmptyReceives(l)
	}
}

// adjust covers all that sets a lane apart from the first of a call on separate buffers in host memory.
func (c *collective) adjust(l *lane) {
	for i := range l.cells {
		at := &l.cells[i]
		if l.chunk > 0 {
			at.tally = c.tally(at.step, l.chunk)
		}
		if c.inPlace {
			at.waits += at.step.WaitsInPlace
		}
		if at.step.Kind != algorithms.Receive {
			at.waits += c.held
		}
	}
}

func (c *collective) skipEmptyReceives(l *lane) {
	for i := range l.cells {
		if at := &l.cells[i]; at.step.Kind == algorithms.Receive && !at.travels() {
			c.enable(at)
		}
	}
}

// enable starts a step that waits for no other.
func (c *collective) enable(at *cell) {
	switch kind := at.step.Kind; {
	case kind == algorithms.Fold || kind == algorithms.Copy:
		if at.nextReady = nil; c.ready == nil {
			c.ready = at
		} else {
			c.lastReady.nextReady = at
		}
		c.lastReady = at
	case kind == algorithms.Send && at.travels():
		c.send(at)
	default:
		at.done = true
		c.complete(at)
	}
}

// complete frees the values that a step was the last to use, and enables what waited for it.
func (c *collective) complete(at *cell) {
	l, step := at.lane, at.step
	for _, ref := range step.Operands {
		if ref >= 0 {
			operand := &l.cells[ref]
			if operand.uses--; operand.uses == 0 {
				c.drop(operand)
			}
		}
	}
	if len(step.Next) > 0 {
		c.signal(l, step.Next)
	}
	if c.inPlace {
		c.signal(l, step.Overwriter)
	}
	c.countDown(l)
}

// countDown counts one of a lane's steps as done.
func (c *collective) countDown(l *lane) {
	if l.pending--; c.held > 0 {
		c.storeIfLast(l)
	}
}

func (c *collective) signal(l *lane, steps []int32) {
	for _, id := range steps {
		next := &l.cells[id]
		if next.waits--; next.waits == 0 {
			c.enable(next)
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
		l := c.lane(chunk)
		for i := range l.cells {
			c.drop(&l.cells[i])
		}
		c.unstage(l)
	}
	c.ready = nil
	clear(c.operands)
}
