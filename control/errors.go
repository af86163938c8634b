package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/algorithms"
)

var (
	// ErrInvalid means that this rank refused its arguments.
	ErrInvalid = errors.New("invalid argument")
	// ErrKeyReused means that this rank has already made a call with the key.
	ErrKeyReused = errors.New("this rank has used the key before")
	// ErrConflict means that a call has two roots, two callers with one rank, or ranks that disagree on its kind.
	ErrConflict = errors.New("conflicting calls")
)

// TimeoutError reports a call whose deadline passed. It matches context.DeadlineExceeded.
type TimeoutError struct {
	Call  string // such as "barrier"
	Key   string
	After time.Duration
	// Missing lists the ranks that had not arrived. It is empty if the call waited
	// for a sender, which could be any rank, or if the store was too slow to say.
	Missing []int

	noSender bool
}

func (e *TimeoutError) Error() string {
	reason := "the store did not answer in time"
	switch {
	case e.noSender:
		reason = "no rank has sent"
	case len(e.Missing) > 0:
		reason = "missing " + algorithms.RankList(e.Missing)
	}
	return fmt.Sprintf("control: %s %q timed out after %v: %s", e.Call, e.Key, e.After.Round(time.Millisecond), reason)
}

func (e *TimeoutError) Unwrap() error { return context.DeadlineExceeded }
