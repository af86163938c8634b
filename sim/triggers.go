package sim

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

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

var changeField = new(messages.Control).ProtoReflect().Descriptor().Fields().ByName("change").Number()

func (p *process) countFrame(packet *packet) {
	p.reach(anyFrame)
	if field, _, _ := protowire.ConsumeTag(packet.data); packet.Kind == messages.Frame_CONTROL && field == changeField {
		p.reach(changeFrame)
	}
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
