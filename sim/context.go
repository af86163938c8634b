package sim

import (
	"context"
	"errors"
	"time"
)

// The functions here take the context that Run gave a program, or a child of it.

type processKey struct{}

func processOf(ctx context.Context) *process {
	p, ok := ctx.Value(processKey{}).(*process)
	if !ok {
		panic("sim: the context does not come from Run")
	}
	return p
}

// Process returns the number of the caller's process.
func Process(ctx context.Context) int { return processOf(ctx).index }

// Now returns the virtual time. The context is the one that Run gave the rank, or a child of it.
func Now(ctx context.Context) time.Duration { return processOf(ctx).now }

// Sleep pauses a rank's program for a virtual time. Its actors go on.
func Sleep(ctx context.Context, d time.Duration) { processOf(ctx).sleep(d) }

// WithTimeout is context.WithTimeout on the virtual clock.
func WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	p := processOf(ctx)
	ctx, cancel := context.WithCancelCause(ctx)
	p.After(d, func() {
		cancel(context.DeadlineExceeded)
		p.noticeCancellations()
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

// Inject adds a fault whose After and Frames count from now. One with neither has struck
// when Inject returns, so a process that crashes itself never gets further.
func Inject(ctx context.Context, f Fault) {
	p := processOf(ctx)
	if err := f.check(); err != nil {
		p.violate("%v", err)
	} else {
		p.arm(f)
	}
	p.sleep(0)
}

// State is what only the simulator can know of a run.
type State struct {
	// Healed says that every fault has struck and is over.
	Healed bool
	// Living counts the processes that have started, and neither crashed nor returned.
	Living int
	// Quorum says that the living members of the newest view can agree on another, once healed.
	Quorum bool
}

// Survey lets a program outlast the faults, and then demand progress.
func Survey(ctx context.Context) State {
	s := processOf(ctx).simulation
	return State{Healed: s.unhealed == 0 && s.undrawn == 0, Living: len(s.living()), Quorum: s.quorumWithout(nil)}
}
