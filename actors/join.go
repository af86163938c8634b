package actors

import (
	"context"
	"errors"
	"time"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/membership"
)

// errand is a request to the node that is not a call.
type errand struct {
	node          *node
	ticket        env.Ticket
	begin, cancel func()
	limit         time.Duration
	err           error
}

func (e *errand) Begin()  { e.begin() }
func (e *errand) Cancel() { e.cancel() }

func (e *errand) run(ctx context.Context) error {
	e.ticket.Task = e
	e.node.Runner.Run(ctx, &e.ticket)
	return e.err
}

func (e *errand) finish(err error) {
	e.err = err
	e.node.Runner.Finish(&e.ticket)
}

// do runs f on the executor.
func (n *node) do(f func()) {
	e := &errand{node: n}
	e.begin = func() {
		f()
		e.finish(nil)
	}
	_ = e.run(context.Background())
}

// inTurn is a message that the node calls.
type inTurn func()

// doInTurn is do, but after the groups have taken the calls that were started before it.
func (n *node) doInTurn(f func()) {
	e := &errand{node: n}
	finish := func() {
		f()
		e.finish(nil)
	}
	e.begin = func() {
		if n.stopped {
			finish()
		} else {
			n.tell(inTurn(finish))
		}
	}
	_ = e.run(context.Background())
}

// Join starts a rank's actors in a world, and returns the group of the first view that holds it.
// The world is closed when Join fails, or else with the group.
func Join(ctx context.Context, w *env.World, config Config) (*Group, error) {
	n := newNode(w, config)
	join := n.newViewWait(ctx, nil)
	join.begin = func() {
		n.pid = n.system.Root.Spawn(n.props(n))
		n.tell(startMembership{join})
	}
	err := join.run(ctx)
	g := join.group
	if err == nil && n.Profile != nil && g.view.Number == 1 {
		err = n.Profile.Fits(g.Topology())
	}
	if err == nil {
		g, err = g.grown(ctx)
	}
	for join.group != nil && errors.Is(err, membership.ErrEvicted) { // From a view that was too small, and that the caller never had.
		g, err = join.group.Next(ctx)
	}
	if err != nil {
		_ = n.close(100 * time.Millisecond) // Only long enough to pass the reason on.
		return nil, err
	}
	// A caller is woken before the links are flushed. Were it to die at once, those who
	// await its word that the view is agreed could not join. So let that turn end first.
	n.do(func() {})
	return g, nil
}
