package sim

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster/muster/messages"
)

// moment is a kind of point in a process's life at which a fault can strike.
type moment uint8

const (
	// anyFrame is a frame sent or received, and changeFrame one that serves to agree on a view.
	anyFrame moment = iota
	changeFrame
	// newView is when a process is the first to learn of a view, and has told nobody.
	newView
	callEnd
)

const anyProcess = -1

// trigger fires at the last of so many moments.
type trigger struct {
	moment
	process, left int
	fire          func(*process)
}

func (p *process) countFrame(packet *packet) {
	p.reach(anyFrame)
	if change, proposesAfter := peekAtChange(packet); change {
		p.proposedAfter = max(p.proposedAfter, proposesAfter)
		p.reach(changeFrame)
	}
}

func fieldOf(m proto.Message, name protoreflect.Name) protowire.Number {
	return m.ProtoReflect().Descriptor().Fields().ByName(name).Number()
}

var (
	changeField              = fieldOf(new(messages.Control), "change")
	viewField, proposalField = fieldOf(new(messages.Change), "view"), fieldOf(new(messages.Change), "proposal")
)

// peekAtChange reports whether a packet is a Change and, if it proposes a view, the number of the
// one before. Decoding every view once more would double the cost of a large group.
func peekAtChange(p *packet) (change bool, proposesAfter uint32) {
	field, _, size := protowire.ConsumeTag(p.data)
	if p.Kind != messages.Frame_CONTROL || field != changeField {
		return false, 0
	}
	var view uint64
	for rest, _ := protowire.ConsumeBytes(p.data[size:]); len(rest) > 0; rest = rest[size:] {
		switch field, _, size = protowire.ConsumeField(rest); {
		case size < 0:
			return false, 0 // A later piece of a long message.
		case field == viewField:
			view, _ = protowire.ConsumeVarint(rest[protowire.SizeTag(field):])
		case field == proposalField:
			return true, uint32(view)
		}
	}
	return true, 0
}

// reach holds the process still if a trigger is due, so that the fault strikes before it sends or receives anything more.
func (p *process) reach(m moment) {
	p.triggers = slices.DeleteFunc(p.triggers, func(t *trigger) bool {
		if t.moment != m || t.process != anyProcess && t.process != p.index {
			return false
		}
		if t.left--; t.left == 0 {
			p.pauses++
			p.later(0, func() {
				t.fire(p)
				p.unpause()
			})
		}
		return t.left == 0
	})
}
