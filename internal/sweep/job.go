package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/executor"
	"github.com/muster/muster/sim"
)

// job is what the processes of one run share. They take turns, so it needs no lock.
type job struct {
	plan
	ending Ending
	// wrong is the first broken invariant. It is kept here, since its process may crash before it can return.
	wrong error
	// returned holds the buffers of calls that have returned, all spoilt.
	returned [][]int32
	// committed holds the state after each step, and members each process's own records.
	committed []uint64
	members   map[int]*member
	crashed   bool
}

// member is one process's part in a job.
type member struct {
	*job
	process, rounds int
	state           state
	evicted         bool
	// part is a subgroup that is carried from view to view. Its name is the number of the
	// view in which it was split off, or minus that of the view into which it was carried.
	part     *muster.Group
	partName int64
}

// mostRounds is more than any run needs. It ends one whose views change for ever.
const mostRounds = 1000

var errLeaving = errors.New("leaving early")

func newJob(p plan) *job { return &job{plan: p, ending: Unformed, members: make(map[int]*member)} }

func (j *job) program(ctx context.Context, g *muster.Group) error {
	m := &member{job: j, process: sim.Process(ctx)}
	j.members[m.process] = m
	loop := m.loopOverViews
	if j.steps {
		loop = m.runSteps
	}
	switch err := loop(ctx, g); {
	case err == nil:
		j.ending = Finished
	case errors.Is(err, errLeaving), j.wrong != nil:
	case !j.excuses(ctx, err):
		return err
	case j.ending != Finished:
		j.ending = Stopped
	}
	return nil
}

// excuses says whether a member was right to give up.
func (j *job) excuses(ctx context.Context, err error) bool {
	if errors.Is(err, muster.ErrStateLost) {
		return true // runSteps has checked.
	}
	if !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, muster.ErrEnded) {
		return false
	}
	state := sim.Survey(ctx)
	return j.ending != Unformed || !state.Quorum || state.Living < j.Member.MinSize
}

func (m *member) violate(ctx context.Context, format string, args ...any) error {
	m.wrong = cmp.Or(m.wrong, fmt.Errorf("at %v on process %d: %s", sim.Now(ctx), m.process, fmt.Sprintf(format, args...)))
	return m.wrong
}

// beginRound returns random numbers that all who make a round together share, and no others.
func (m *member) beginRound(ctx context.Context, g *muster.Group, round uint64) (*rand.Rand, error) {
	if m.rounds++; m.rounds > mostRounds {
		return nil, m.violate(ctx, "no end after %d rounds, in view %d", mostRounds, g.View().Number)
	}
	if m.process == m.leaver && m.rounds > m.leavesAfter && sim.Survey(ctx).Living > m.Member.MinSize {
		return nil, errLeaving
	}
	r := rand.New(rand.NewPCG(m.Seed^uint64(g.View().Number)<<48, round))
	if m.large() && m.rounds == 2 && !m.crashed {
		m.crashed = true
		sim.Inject(ctx, sim.Fault{Kind: sim.Crash, Processes: []int{int(m.Seed % uint64(m.Ranks))}, Frames: 1})
	}
	return r, m.wrong
}

// drawRest spreads a few rounds over the time that the faults take, and has others follow at once.
func (m *member) drawRest(r *rand.Rand) time.Duration {
	if m.large() || r.IntN(3) == 0 {
		return 0
	}
	return time.Duration(r.Int64N(int64(10 * time.Second)))
}

// voteToFinish passes once the faults are over, and everyone who lives and fits is in the view.
func (m *member) voteToFinish(ctx context.Context, g *muster.Group) (bool, error) {
	state := sim.Survey(ctx)
	whole := g.Size() == min(state.Living, cmp.Or(m.Member.MaxSize, m.Ranks))
	vote := []bool{state.Healed && whole && m.rounds > 1}
	err := muster.AllReduce(ctx, g, vote, vote, muster.And)
	return vote[0] && err == nil, m.judge(ctx, err)
}

// judge passes on the error of a call, unless nothing could have caused it.
func (m *member) judge(ctx context.Context, err error) error {
	hurried := !m.steps && errors.Is(err, context.DeadlineExceeded)
	if err != nil && (m.calm() || !retryable(err) && !hurried && !is[*executor.Panic](err)) {
		return m.violate(ctx, "a call failed for no reason: %v", err)
	}
	return err
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func retryable(err error) bool { return is[*muster.PeerLostError](err) || is[*muster.AbortError](err) }
