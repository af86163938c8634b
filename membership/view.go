// Package membership finds members by gossip, and agrees on numbered views of them.
// It moves no payloads.
package membership

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"slices"

	"github.com/muster/muster/messages"
)

// MaxSize is the most members in a view.
const MaxSize = 2048

var (
	// ErrEvicted says that the group has gone on without this member.
	ErrEvicted = errors.New("this member was evicted: the group went on without it")
	// ErrEnded says that there is no group left to join.
	ErrEnded = errors.New("the group has ended: all its members have exited")
)

// Rules are a group's settings, and what its state machines may ask of the world.
type Rules struct {
	// Size is that of the first view. With MaxSize zero, no later one is larger, and no stranger gets in.
	Size, MaxSize int
	// AllowMinority makes a quorum of whoever answers.
	AllowMinority bool
	// Exited is env.Discovery's.
	Exited func(*messages.Member) (will uint64, exited bool)
}

func (r Rules) open() bool { return r.MaxSize > 0 }

func (r Rules) capacity() int { return cmp.Or(r.MaxSize, r.Size) }

// Effects is what the owner of a state machine must do after an event.
type Effects struct {
	// View is one that has been agreed. It must be settled before anything is sent.
	View  *messages.View
	Sends []Send
	// Err is for whoever waits for a view.
	Err error
}

// Send is a message for a member, of whom only the id may be known.
type Send struct {
	To      *messages.Member
	Message *messages.Control
}

// RankOf returns a member's rank in a view, or -1.
func RankOf(view *messages.View, id string) int { return indexOf(view.GetMembers(), id) }

func indexOf(members []*messages.Member, id string) int {
	return slices.IndexFunc(members, func(m *messages.Member) bool { return m.Id == id })
}

// SeatOf returns the seat of one of a view's ranks.
func SeatOf(view *messages.View, rank int) *messages.Seat {
	if rank < len(view.Seats) {
		return view.Seats[rank]
	}
	return &messages.Seat{Slot: int32(rank), Since: 1, PreviousRank: -1}
}

func givenRank(m *messages.Member) int32 {
	if m.Rank == nil {
		return -1
	}
	return *m.Rank
}

// WillOf returns what a member leaves behind about the last view that it knew of, which may
// be none: the view's number, and a hash. It is one word, so that it is never half written, and is never zero.
func WillOf(view *messages.View) uint64 {
	return uint64(view.GetNumber())<<32 | hash(view, 0)>>32 | 1
}

func numberIn(will uint64) uint32 { return uint32(will >> 32) }

func hash(view *messages.View, salt uint64) uint64 {
	h := fnv.New64a()
	h.Write(binary.LittleEndian.AppendUint64(nil, salt))
	for _, m := range view.GetMembers() {
		h.Write(append([]byte(m.Id), 0))
	}
	return h.Sum64()
}
