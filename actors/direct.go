package actors

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/device"
	"github.com/muster/muster/internal/workbench"
	"github.com/muster/muster/messages"
)

// In the device workspace a Send copies its chunk to a slot, and lends that to the receiver.
// The frame carries only the slot's handle, and the receiver's device reads it where it lies.
// So no peer ever touches a caller's buffer, and memory of any origin will do.

// devicePlace is where an operand lies: here, or in a slot that a member has lent.
type devicePlace struct {
	ptr     device.Ptr
	lender  string
	handle  []byte
	partial bool
}

func (p devicePlace) reach(b *workbench.Bench) (device.Ptr, error) {
	if p.handle == nil {
		return p.ptr, nil
	}
	ptr, err := b.Reach(p.lender, p.handle)
	if err != nil {
		return 0, fmt.Errorf("cannot open a peer's device memory, which the host workspace would not need: %w", err)
	}
	return ptr, nil
}

// places also returns the ranks that have lent any of a step's operands.
func (c *collective) places(at *cell) (places []devicePlace, from []int) {
	for _, ref := range at.step.Operands {
		if ref < 0 {
			places = append(places, devicePlace{ptr: device.PtrOf(c.value(at, ref))})
			continue
		}
		cell := &at.lane.cells[ref]
		step := cell.step
		place := devicePlace{ptr: device.PtrOf(cell.data), partial: step.Partial}
		if cell.slot != nil {
			place.ptr = cell.slot.Ptr
		} else if cell.packet != nil {
			rank := c.route.ranks[step.Peer]
			place.lender, place.handle, from = c.group.members[rank].Id, loanIn(cell.packet.Payload).Handle, append(from, rank)
		}
		places = append(places, place)
	}
	return places, from
}

// produce has the device make a step's value at dst, or in a slot if dst is zero.
// It then calls then, which takes any slot over. If lending, the slot's handle comes too.
func (c *collective) produce(at *cell, dst device.Ptr, lending bool, then func(slot *workbench.Slot, handle []byte)) {
	step, size, slotSize := at.step, int(at.size), c.node.slotSize()
	places, from := c.places(at)
	fold := device.Fold{
		Type: c.typ, Op: c.operator, Count: c.count(c.span(step), at.lane.chunk), Partial: step.Partial, Ranks: int(step.Ranks),
	}
	var slot *workbench.Slot
	var handle []byte
	owner := c.offload.device
	c.enqueue(workbench.Computing, func(b *workbench.Bench, s device.Stream) (err error) {
		if fold.Dst = dst; dst == 0 {
			if slot, err = b.TakeSlot(slotSize); err == nil && lending {
				handle, err = b.Handle(slot)
			}
			if err != nil {
				return err
			}
			fold.Dst = slot.Ptr
		}
		for _, place := range places {
			ptr, err := place.reach(b)
			if err != nil {
				return err
			}
			fold.Operands = append(fold.Operands, device.Operand{Data: ptr, Partial: place.partial})
		}
		switch {
		case step.Kind == algorithms.Fold:
			return b.Fold(s, fold)
		case len(places) == 0:
			return b.Clear(s, fold.Dst, size)
		case fold.Dst == fold.Operands[0].Data:
			return nil
		}
		return b.Copy(s, fold.Dst, fold.Operands[0].Data, size)
	}, &deviceDone{from: from, then: func() { then(slot, handle) }, undo: func() {
		if slot != nil {
			owner.returnSlot(slot)
		}
	}})
}

// computeOnDevice runs a Fold or a Copy.
func (c *collective) computeOnDevice(at *cell) {
	step := at.step
	var result []byte
	if step.Writes {
		result = c.destination(at)
	}
	c.produce(at, device.PtrOf(result), false, func(slot *workbench.Slot, _ []byte) {
		if at.data, at.slot = result, slot; step.Uses == 0 {
			c.drop(at)
		}
		c.complete(at)
	})
}

// loanBack tells a collective that a lane has one slot fewer to wait for.
type loanBack struct {
	offload *offload
	lane    *lane
}

// lend runs a Send that has been granted. Grants bound the slots that are out, as they bound a link's memory.
func (c *collective) lend(at *cell) {
	c.produce(at, 0, true, func(slot *workbench.Slot, handle []byte) {
		borrower := c.route.members[at.step.Peer]
		back := loanBack{c.offload, at.lane}
		at.lane.pending++
		number := c.node.lend(loan{device: c.offload.device, slot: slot, borrower: borrower, over: func() {
			if back.offload == c.offload {
				c.mailbox.PostUserMessage(back)
			}
		}})
		c.refer(at, messages.Frame_DEVICE_CHUNK, func([]byte) []byte {
			payload, _ := proto.Marshal(&messages.Loan{Number: number, Handle: handle, Size: uint32(at.size)}) // It holds no text, so this cannot fail.
			return payload
		})
	})
}
