package muster

import (
	"github.com/muster/muster/actors"
	"github.com/muster/muster/membership"
)

// A call's error matches one of these with errors.As or errors.Is, or else the error of its context.
type (
	// MismatchError says that ranks disagree on a call. Field names what differs, and
	// Values has the value of each rank in Ranks.
	MismatchError = actors.MismatchError
	// PeerLostError says that a call needs Ranks, which have left, exited or gone silent. Call [Group.Next].
	PeerLostError = actors.PeerLostError
	// TimeoutError says that a deadline passed on Rank, and which ranks were Missing.
	// It matches context.DeadlineExceeded.
	TimeoutError = actors.TimeoutError
	// AbortError says that another Rank refused the call, cancelled it or panicked in it, and the Reason.
	AbortError = actors.AbortError
)

var (
	// ErrInvalid matches the error of a call that this rank refused for its arguments.
	ErrInvalid = actors.ErrInvalid
	// ErrClosed matches the error of a call on a closed group.
	ErrClosed = actors.ErrClosed
	// ErrEvicted matches the error of Next on a member that the group has gone on without.
	ErrEvicted = membership.ErrEvicted
	// ErrEnded matches the error of a member that waited to be let in, when the group has gone.
	ErrEnded = membership.ErrEnded
	// ErrStateLost matches the error of RunSteps when every member with the newest state has gone.
	ErrStateLost = actors.ErrStateLost
)
