package actors

import (
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/cache"
	"github.com/muster/muster/internal/kernels"
)

// part returns so many bytes of a buffer, from where one chunk of a block starts.
func (j *job) part(buffer []byte, span *algorithms.Span, chunk, size int) []byte {
	if size == 0 {
		return nil
	}
	return buffer[(span.Offset+chunk*j.chunkLen)*j.elemSize:][:size]
}

// destination returns where a step's chunk of dst is written.
func (c *collective) destination(at *cell) []byte {
	block := at.step.Block
	if o := c.offload; o.staged() && !o.dstOnHost {
		return c.stagedPart(o.dstAt[block], at.lane.chunk, int(at.plain))
	}
	return c.part(c.dst, &c.layout.Dst[block], at.lane.chunk, int(at.plain))
}

// value returns the bytes of one of a step's operands, which are good until the links next have a turn.
func (c *collective) value(at *cell, ref algorithms.Ref) []byte {
	block, isSource := ref.Source()
	switch {
	case !isSource:
		return at.lane.cells[ref].bytes()
	case c.offload.staged():
		return c.stagedPart(c.offload.srcAt[block], at.lane.chunk, int(at.plain))
	}
	return c.part(c.src, &c.layout.Src[block], at.lane.chunk, int(at.plain))
}

func (c *cell) bytes() []byte {
	if c.packet != nil {
		return c.packet.Payload
	}
	return c.data
}

// compute runs a Fold or a Copy.
func (c *collective) compute(at *cell) {
	if at.size == 0 {
		c.complete(at)
		return
	}
	if c.onDevice(at) {
		c.computeOnDevice(at)
		return
	}
	var result []byte
	if at.step.Writes {
		result = c.destination(at)
	} else {
		result, at.scratch = c.node.buffers.Get(int(at.size)), true
	}
	if at.uses > 0 || at.scratch {
		at.data = result
	}
	switch step := at.step; {
	case step.Kind == algorithms.Fold:
		c.fold(at, result)
	case len(step.Operands) == 0:
		clear(result)
	default:
		cache.Copy(result, c.value(at, step.Operands[0])) // Free if the chunk landed there.
	}
	if !c.hasPulled || c.operandsAreIntact(at) {
		c.complete(at)
	}
}

func (c *collective) fold(at *cell, result []byte) {
	step := at.step
	if len(c.operands) < len(step.Operands) {
		c.operands = make([]kernels.Operand, len(step.Operands))
	}
	operands := c.operands[:len(step.Operands)]
	for i, ref := range step.Operands {
		if ref >= 0 {
			operand := &at.lane.cells[ref]
			operands[i] = kernels.Operand{Data: operand.bytes(), Partial: operand.step.Partial}
		} else {
			operands[i] = kernels.Operand{Data: c.value(at, ref)}
		}
	}
	if step.Partial {
		c.reduction.Combine(result, operands, &c.node.scratch)
	} else {
		c.reduction.Finish(result, operands, int(step.Ranks), &c.node.scratch)
	}
	for i := range operands {
		operands[i].Data = nil
	}
}
