package env

import (
	"errors"

	"github.com/muster/muster/messages"
)

// ErrUnreachable matches the cause with which a link closes if it never got connected.
var ErrUnreachable = errors.New("exited, or unreachable")

// Network opens links to other members.
type Network interface {
	// Open returns the link to a member at once. Frames wait until it is connected.
	Open(to *messages.Member, rail int, h LinkHandler) Link
	// Listen has accept called for each link that another member opens first.
	// A nil handler refuses the link.
	Listen(accept func(from string, rail int, l Link) LinkHandler)
	// ShareCores tells how many members, this one included, run on this host,
	// and how many of those run in this process.
	ShareCores(onHost, inProcess int)
}

// Link carries frames to one member, reliably and in order, until it closes.
type Link interface {
	// Write copies a frame out at once, if that is cheap and none is queued, and reports whether it did.
	Write(h *messages.Header, payload []byte) bool
	// Send queues f. Exactly one Sent follows, possibly before Send returns.
	Send(f *Outgoing)
	// Recall gives back every queued frame of an owner without waiting for the peer.
	// One that is half written finishes from the link's own memory.
	Recall(owner any)
	// Close drops what is queued, and reports Closed.
	Close(cause error)
}

// LinkHandler hears from a Link.
type LinkHandler interface {
	// Arriving announces a frame whose payload is still on its way. Until
	// Received gives the same packet, its Landing may be set and cleared.
	Arriving(*Packet)
	// Received hands over a packet, until it is released.
	Received(*Packet)
	Released(*Packet)
	Sent(*Outgoing)
	// Closed follows the last Received and Sent.
	Closed(cause error)
}

// Packet is a frame that has come in.
type Packet struct {
	messages.Header
	// Payload may lie in the link's own memory, and moves when the link needs
	// the room. So hold on to the packet, never to this slice.
	Payload []byte
	// Landing is where the rest of an arriving payload should be written. If it
	// is cleared midway, the payload that Received gives is garbage.
	Landing []byte
	Lease   interface{ Release() }
}

// Release ends the use of the packet and its payload.
func (p *Packet) Release() { p.Lease.Release() }

// Outcome is what became of an outgoing frame.
type Outcome uint8

// The outcomes.
const (
	Written    Outcome = iota
	Dropped            // the link closed, or the frame was recalled
	OverBudget         // an eager chunk that the link's budget does not cover
)

// Outgoing is a frame on its way out. Its payload is not copied for encoding.
type Outgoing struct {
	messages.Header
	Payload []byte
	// Room can hold a short Payload.
	Room [messages.PlaceSize]byte
	// Forwarded stands in for Payload when that is another link's packet.
	Forwarded *Packet
	Rail      int
	Outcome   Outcome
	// Owner and Step tell the sender what the frame was, when it comes back.
	Owner any
	Step  int32
}

// Bytes returns the payload as it lies now.
func (f *Outgoing) Bytes() []byte {
	if f.Forwarded != nil {
		return f.Forwarded.Payload
	}
	return f.Payload
}
