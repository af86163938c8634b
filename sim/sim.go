// Package sim runs a group in one goroutine, on a virtual clock and a modelled network.
// The ranks are the real actors, and a seed decides every delay, so a run can be repeated exactly.
package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/membership"
)

// Config describes a run.
type Config struct {
	Seed  uint64
	Ranks int
	// RanksPerHost defaults to all of them on one host.
	RanksPerHost int
	// Member is given to each rank's Join. Its settings for finding and reaching others have no effect.
	Member muster.Config
	// Trace, if set, gets a line for each event.
	Trace io.Writer
}

// Result sums a run up.
type Result struct {
	// TraceHash covers every event, with its time and its data.
	TraceHash uint64
	// Elapsed is virtual time.
	Elapsed time.Duration
	// Frames and Links count what the ranks used.
	Frames, Links int
}

// Run joins each rank, calls program for it, and closes its group. It returns the
// errors of all ranks, or says which of them hang.
//
// Programs take turns, changing over only inside Muster's calls. So they must make those
// calls from the goroutine that they were started on, and tell time by [Sleep] and [WithTimeout].
func Run(config Config, program func(ctx context.Context, g *muster.Group) error) (Result, error) {
	if config.Ranks < 1 || config.Ranks > membership.MaxSize || config.RanksPerHost < 0 {
		return Result{}, fmt.Errorf("sim: needs 1 to %d ranks, and a number per host that is not negative", membership.MaxSize)
	}
	s := &simulation{random: rand.New(rand.NewPCG(config.Seed, 0)), trace: newTrace(config.Trace), wires: make(map[wireKey]*wire)}
	for i := range config.Ranks {
		s.addRank(i, i/cmp.Or(config.RanksPerHost, config.Ranks))
	}
	for _, r := range s.ranks {
		r.start(config.Member, program)
		defer r.stop()
	}
	s.run()
	s.result.TraceHash, s.result.Elapsed = s.trace.hash, s.ended
	return s.result, s.verdict()
}

func (s *simulation) verdict() error {
	var errs []error
	var hung []int
	for _, r := range s.ranks {
		if !r.returned {
			hung = append(hung, r.index)
		} else if r.err != nil {
			errs = append(errs, fmt.Errorf("rank %d: %w", r.index, r.err))
		}
	}
	if hung != nil {
		errs = append(errs, fmt.Errorf("sim: ranks %v hang: nothing more can happen", hung))
	} else if s.borrowed != 0 {
		errs = append(errs, fmt.Errorf("sim: %d packets were never released", s.borrowed))
	}
	return errors.Join(errs...)
}

type rankKey struct{}

func rankOf(ctx context.Context) *rank {
	r, ok := ctx.Value(rankKey{}).(*rank)
	if !ok {
		panic("sim: the context does not come from Run")
	}
	return r
}

// Now returns the virtual time. The context is the one that Run gave the rank, or a child of it.
func Now(ctx context.Context) time.Duration { return rankOf(ctx).now }

// Sleep pauses a rank's program for a virtual time. Its actors go on.
func Sleep(ctx context.Context, d time.Duration) { rankOf(ctx).sleep(d) }

// WithTimeout is context.WithTimeout on the virtual clock.
func WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	r := rankOf(ctx)
	ctx, cancel := context.WithCancelCause(ctx)
	r.After(d, func() {
		cancel(context.DeadlineExceeded)
		r.noticeCancellations()
	})
	return timed{ctx}, func() { cancel(nil) }
}

type timed struct{ context.Context }

func (t timed) Err() error {
	if errors.Is(context.Cause(t.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return t.Context.Err()
}
