package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/messages"
)

var (
	// ErrClosed is the error of a call on a group that is closed.
	ErrClosed = errors.New("muster: the group is closed")
	// ErrInvalid matches the error of a call that this rank refused for its arguments.
	ErrInvalid = errors.New("muster: invalid call")
)

type invalidError struct{ error }

func (invalidError) Is(target error) bool { return target == ErrInvalid }

func (e invalidError) Unwrap() error { return e.error }

type abandonedError struct{}

func (abandonedError) Error() string        { return "the group was closed before the call finished" }
func (abandonedError) Is(target error) bool { return target == ErrClosed }

// MismatchError says that the ranks of a call disagree.
type MismatchError struct {
	Call string
	// Field is the first that differs, such as "count", "type", "reduction" or "root".
	Field string
	// Ranks lists the ranks whose value is known, and Values has the value of each.
	Ranks  []int
	Values []string
}

func (e *MismatchError) Error() string {
	var parts []string
	for i, value := range e.Values {
		if slices.Index(e.Values, value) < i {
			continue
		}
		var holders []int
		for k, other := range e.Values {
			if other == value {
				holders = append(holders, e.Ranks[k])
			}
		}
		parts = append(parts, value+" on "+rankList(holders))
	}
	separator := ", "
	if strings.Contains(strings.Join(parts, ""), ",") {
		separator = "; "
	}
	return fmt.Sprintf("muster: %s: ranks disagree on %s: %s", e.Call, e.Field, strings.Join(parts, separator))
}

// PeerLostError says that a call needs ranks that have left, exited, gone silent or gone on to the next view.
type PeerLostError struct {
	Call   string
	Ranks  []int
	Reason string
}

func (e *PeerLostError) Error() string {
	return fmt.Sprintf("muster: %s: lost %s (%s)", e.Call, rankList(e.Ranks), e.Reason)
}

// TimeoutError says that a call's deadline passed on a rank. It matches context.DeadlineExceeded.
type TimeoutError struct {
	Call string
	// Rank is the one whose deadline passed.
	Rank int
	// Missing lists the ranks that had not made the call, or did not answer.
	Missing []int
	// inherited is set if this rank had time left.
	inherited bool
}

func (e *TimeoutError) Error() string {
	why := "every rank had made the call, and data was still moving"
	if len(e.Missing) > 0 {
		why = "missing " + rankList(e.Missing)
	}
	return fmt.Sprintf("muster: %s timed out on rank %d: %s", e.Call, e.Rank, why)
}

func (*TimeoutError) Unwrap() error { return context.DeadlineExceeded }

// AbortError says that another rank refused a call, cancelled it, or panicked in it.
type AbortError struct {
	Call   string
	Rank   int
	Reason string
}

func (e *AbortError) Error() string {
	return fmt.Sprintf("muster: %s failed on rank %d: %s", e.Call, e.Rank, e.Reason)
}

// contextError matches both a context's error and its cause.
func contextError(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), cause)
	}
	return context.Cause(ctx)
}

func (g *Group) callName(r *record) string {
	text := r.operation()
	switch {
	case r.op == algorithms.Transfer && senderOf(r.stream) == g.rank:
		text = fmt.Sprintf("send to rank %d with tag %d", receiverOf(r.stream), r.stream&MaxTag)
	case r.op == algorithms.Transfer:
		text = fmt.Sprintf("receive from rank %d with tag %d", senderOf(r.stream), r.stream&MaxTag)
	case r.name != "":
		text += fmt.Sprintf(" %.200q", r.name)
	}
	text += fmt.Sprintf(" #%d", r.sequence+1)
	if g.name != "" {
		text += fmt.Sprintf(" in group %q", g.name)
	}
	return text
}

func (g *Group) errorFor(c *call) error {
	name, f := g.callName(&c.record), c.failure
	if c.cause != nil {
		return fmt.Errorf("muster: %s: %w", name, c.cause)
	}
	switch f.Cause {
	case messages.Failure_MISMATCH:
		return mismatchError(name, f)
	case messages.Failure_PEER_LOST:
		return lossError(name, f)
	case messages.Failure_TIMEOUT:
		return &TimeoutError{Call: name, Rank: int(f.Origin), Missing: ints(f.Ranks), inherited: c.request.ctx.Err() == nil}
	}
	err := &AbortError{Call: name, Rank: int(f.Origin), Reason: f.Reason}
	if ctx := c.request.ctx; ctx.Err() != nil {
		return fmt.Errorf("%w; here too: %w", err, contextError(ctx))
	}
	return err
}

func lossError(name string, f *messages.Failure) error {
	return &PeerLostError{Call: name, Ranks: ints(f.Ranks), Reason: f.Reason}
}

func mismatchError(name string, f *messages.Failure) error {
	e := &MismatchError{Call: name, Field: f.Field}
	for _, opinion := range f.Opinions {
		for _, rank := range ints(opinion.Ranks) {
			i, _ := slices.BinarySearch(e.Ranks, rank)
			e.Ranks, e.Values = slices.Insert(e.Ranks, i, rank), slices.Insert(e.Values, i, opinion.Value)
		}
	}
	return e
}

func ints(values []int32) []int {
	var all []int
	for _, v := range values {
		all = append(all, int(v))
	}
	return all
}

func rankList(ranks []int) string { return algorithms.RankList(ranks) }
