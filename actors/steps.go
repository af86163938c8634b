package actors

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/kernels"
	"github.com/muster/muster/membership"
	"github.com/muster/muster/messages"
)

// A step ends with a vote, which is an all-reduce. Where that succeeds, all members have done
// the work, and the step commits. Anywhere else the member carries its progress into the next
// view, whose verdict (membership.VerdictOf) decides. This runs on the caller's goroutine.

// ErrStateLost says that every member that held the newest state has gone.
var ErrStateLost = errors.New("muster: the newest state is lost: every member that held it has gone")

// Steps is a job that goes on from view to view.
type Steps struct {
	Done   func() bool
	Work   func(context.Context, *Group) error
	Commit func()
	Save   func() ([]byte, error)
	Load   func([]byte) error
}

// stepsRun is where this member stands in a view.
type stepsRun struct {
	view                         uint32
	steps                        uint64
	hasState, prepared, finished bool
}

// progressIn claims nothing for a view whose verdict this member has not acted on.
func (n *node) progressIn(v *view) *messages.Progress {
	if run := n.steps.Load(); run != nil && run.view == v.Number {
		return &messages.Progress{Steps: run.steps, HasState: run.hasState, Prepared: run.prepared}
	}
	return &messages.Progress{Steps: membership.VerdictOf(v.View).Steps}
}

type stepper struct {
	Steps
	stepsRun
	group *Group
}

// RunSteps runs a job until it is done, and returns the last group.
func (g *Group) RunSteps(ctx context.Context, steps Steps) (*Group, error) {
	s := &stepper{Steps: steps, group: g}
	if earlier := g.node.steps.Load(); earlier != nil {
		s.stepsRun = *earlier
	}
	switch {
	case !g.IsWhole():
		return g, fmt.Errorf("%w: steps run on a whole group, not on a subgroup", ErrInvalid)
	case s.finished:
		return g, fmt.Errorf("%w: this member has run its steps; make further phases a part of the same run", ErrInvalid)
	}
	for {
		if s.view < s.group.view.Number {
			if err := s.runInView(ctx); s.finished || err != nil && !worthRetrying(err) {
				return s.group, err
			}
		}
		next, err := s.group.advance(ctx)
		if err == nil {
			s.group = next
		} else if !errors.Is(err, membership.ErrEvicted) {
			return s.group, fmt.Errorf("muster: no next view: %w", err)
		}
	}
}

// worthRetrying picks the errors whose cause lies with another member. That one gets an error that is not.
func worthRetrying(err error) bool {
	_, aborted := errors.AsType[*AbortError](err)
	timeout, late := errors.AsType[*TimeoutError](err)
	return aborted || late && timeout.inherited || isLoss(err) || errors.Is(err, ErrStoreLost)
}

func (s *stepper) publish() { s.group.node.steps.Store(new(s.stepsRun)) }

// runInView returns when the job is finished, or a new view is due.
func (s *stepper) runInView(ctx context.Context) error {
	g, verdict := s.group, membership.VerdictOf(s.group.view.View)
	needy := slices.Contains(verdict.Needy, g.rank)
	if !needy && s.prepared && s.steps < verdict.Steps {
		s.Commit()
	}
	// One that comes back may have missed nothing. Before the first step, though, states can differ.
	current := s.hasState && s.steps == verdict.Steps && s.steps > 0
	s.stepsRun = stepsRun{view: g.view.Number, steps: verdict.Steps, hasState: !needy || current}
	s.publish()
	if verdict.Donor < 0 {
		return ErrStateLost
	}
	if len(verdict.Needy) > 0 && g.tooSmall() { // A newcomer is still in Join, and a donor that waited for it would let nobody in.
		return g.awaitChange(ctx, true)
	}
	if len(verdict.Needy) > 0 && (needy || g.rank == verdict.Donor) {
		if err := s.shareState(ctx, verdict); err != nil {
			return err
		}
	}
	if len(verdict.Needy) > 0 && s.Done() { // Should the donor die, someone must be left.
		if _, err := s.vote(ctx); err != nil {
			return err
		}
	}
	for !s.Done() {
		if g.tooSmall() {
			return g.awaitChange(ctx, true)
		}
		if vacancy, err := s.step(ctx); err != nil || vacancy && !s.Done() {
			return err
		}
	}
	s.finished = true
	s.publish()
	return nil
}

// step also reports whether any member knows of a newcomer.
func (s *stepper) step(ctx context.Context) (vacancy bool, err error) {
	if err := s.Work(ctx, s.group); err != nil {
		return false, err
	}
	s.prepared = true
	s.publish()
	if vacancy, err = s.vote(ctx); err != nil {
		return false, err
	}
	s.Commit()
	s.steps, s.prepared = s.steps+1, false
	s.publish()
	return vacancy, nil
}

func (s *stepper) vote(ctx context.Context) (vacancy bool, err error) {
	flag := []byte{0}
	if s.group.node.vacancy.Load() {
		flag[0] = 1
	}
	r := &Request{Arguments: Arguments{
		label: "end of step", Op: algorithms.AllReduce, Type: kernels.Uint8, Reduction: kernels.Max, Src: flag, Dst: flag,
	}}
	s.group.Do(ctx, r)
	return flag[0] != 0, r.Err
}

// shareState copies the donor's state to those who lack it. The others go on meanwhile.
func (s *stepper) shareState(ctx context.Context, verdict membership.Verdict) (err error) {
	r := &Request{Arguments: Arguments{label: "copy of the state", Op: algorithms.Broadcast, Type: kernels.Uint8}}
	r.MaxBytes, r.Allocate = math.MaxInt, func(counts []int) ([]byte, error) { return make([]byte, counts[0]), nil }
	if s.group.rank == verdict.Donor {
		if r.Src, err = s.Save(); err != nil {
			return fmt.Errorf("muster: cannot save the state: %w", err)
		}
	}
	r.parties = append([]int{verdict.Donor}, verdict.Needy...)
	if s.group.Do(ctx, r); r.Err != nil || s.hasState {
		return r.Err
	}
	if err := s.Load(r.Dst); err != nil {
		return fmt.Errorf("muster: cannot load the state: %w", err)
	}
	s.hasState = true
	s.publish()
	return nil
}
