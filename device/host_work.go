package device

import (
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/muster/muster/internal/kernels"
)

// A claim gathers the memory of one piece of work, and the first thing wrong with it.
type claim struct {
	host    *Host
	regions []*region
	// pageable is set by host memory that is not pinned, which the caller must wait for.
	pageable bool
	err      error
}

func (c *claim) refuse(err error) {
	if c.err == nil {
		c.err = err
	}
}

// anyDevice returns the bytes at an address of any Host.
func (c *claim) anyDevice(p Ptr, size int) []byte {
	if size == 0 {
		return nil
	}
	r := space.find(p)
	if r == nil || r.kind == pinned {
		c.refuse(fmt.Errorf("%#x is not in device memory, or has been freed", p))
		return nil
	}
	memory, err := r.slice(p, size)
	c.refuse(err)
	c.regions = append(c.regions, r)
	return memory
}

// thisDevice returns the bytes at an address that this device allocated or opened.
func (c *claim) thisDevice(p Ptr, size int) []byte {
	if r := space.find(p); size != 0 && r != nil && r.kind != pinned && r.holder != c.host {
		c.refuse(fmt.Errorf("%#x belongs to %s", p, r.holder.info.Name))
	}
	return c.anyDevice(p, size)
}

// values is thisDevice for count aligned values.
func (c *claim) values(p Ptr, count, width, align int) []byte {
	if count < 0 || count > math.MaxInt/width {
		c.refuse(fmt.Errorf("the count %d is out of range", count))
		return nil
	}
	if p%Ptr(align) != 0 {
		c.refuse(fmt.Errorf("%#x is not aligned to %d bytes", p, align))
	}
	return c.thisDevice(p, count*width)
}

func (c *claim) hostMemory(memory []byte) {
	if len(memory) == 0 {
		return
	}
	switch r := space.find(PtrOf(memory)); {
	case r == nil:
		c.pageable = true
	case r.kind == pinned:
		c.regions = append(c.regions, r)
	default:
		c.refuse(fmt.Errorf("%#x is in device memory, not the host's", PtrOf(memory)))
	}
}

// apart refuses two ranges that overlap, unless they are the same.
func (c *claim) apart(a, b []byte) {
	startA, startB := PtrOf(a), PtrOf(b)
	if startA < startB+Ptr(len(b)) && startB < startA+Ptr(len(a)) && (startA != startB || len(a) != len(b)) {
		c.refuse(errors.New("the destination overlaps a source"))
	}
}

// submit queues the function that prepare returns, unless its claim was refused.
func (h *Host) submit(verb string, s Stream, prepare func(*claim) func()) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	stream, err := h.stream(s)
	if err != nil {
		return err
	}
	c := claim{host: h}
	space.mu.Lock()
	run := prepare(&c)
	if c.err == nil {
		for _, r := range c.regions {
			r.uses++
		}
	}
	space.mu.Unlock()
	if c.err != nil {
		return h.errorf("cannot %s: %w", verb, c.err)
	}
	h.enqueue(stream, &work{run: run, regions: c.regions})
	if c.pageable {
		return h.await(stream.end())
	}
	return nil
}

// Upload implements [Device].
func (h *Host) Upload(s Stream, dst Ptr, src []byte) error {
	return h.submit("upload", s, func(c *claim) func() {
		to := c.thisDevice(dst, len(src))
		c.hostMemory(src)
		return func() { copy(to, src) }
	})
}

// Download implements [Device].
func (h *Host) Download(s Stream, dst []byte, src Ptr) error {
	return h.submit("download", s, func(c *claim) func() {
		from := c.thisDevice(src, len(dst))
		c.hostMemory(dst)
		return func() { copy(dst, from) }
	})
}

// Copy implements [Device].
func (h *Host) Copy(s Stream, dst, src Ptr, size int) error {
	return h.submit("copy", s, func(c *claim) func() {
		to, from := c.anyDevice(dst, size), c.anyDevice(src, size)
		c.apart(to, from)
		return func() { copy(to, from) }
	})
}

// Clear implements [Device].
func (h *Host) Clear(s Stream, dst Ptr, size int) error {
	return h.submit("clear", s, func(c *claim) func() {
		to := c.thisDevice(dst, size)
		return func() { clear(to) }
	})
}

// Fold implements [Device].
func (h *Host) Fold(s Stream, f Fold) error {
	reduction, err := kernels.For(f.Type, f.Op)
	switch {
	case err != nil:
		return h.errorf("cannot fold: %w", err)
	case len(f.Operands) == 0:
		return h.errorf("cannot fold no operands")
	case f.Op == kernels.Avg && !f.Partial && f.Ranks <= 0:
		return h.errorf("cannot average over %d ranks", f.Ranks)
	}
	align := min(f.Type.Size(), 8)
	if f.Type == kernels.Complex64 {
		align = 4
	}
	width := func(partial bool) int {
		if partial {
			return reduction.PartialSize()
		}
		return f.Type.Size()
	}
	return h.submit("fold", s, func(c *claim) func() {
		dst := c.values(f.Dst, f.Count, width(f.Partial), align)
		operands := make([]kernels.Operand, len(f.Operands))
		for i, operand := range f.Operands {
			operands[i] = kernels.Operand{Data: c.values(operand.Data, f.Count, width(operand.Partial), align), Partial: operand.Partial}
			c.apart(dst, operands[i].Data)
		}
		return func() {
			scratch := scratches.Get().(*kernels.Scratch)
			defer scratches.Put(scratch)
			if f.Partial {
				reduction.Combine(dst, operands, scratch)
			} else {
				reduction.Finish(dst, operands, f.Ranks, scratch)
			}
		}
	})
}

var scratches = sync.Pool{New: func() any { return new(kernels.Scratch) }}
