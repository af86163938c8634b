package muster

import "github.com/muster/muster/actors"

// A call's error matches one of these with errors.As or errors.Is, or else the error of its context.
type (
	// MismatchError says that ranks disagree on a call. Field names what differs, and
	// Values has the value of each rank in Ranks.
	MismatchError = actors.MismatchError
	// PeerLostError says that a call needs Ranks, which have left, exited or gone silent.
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
)
