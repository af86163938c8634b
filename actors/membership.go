package actors

import (
	"errors"
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/membership"
	"github.com/muster/muster/messages"
)

const (
	// progressEvery is how often a member that waits for its group logs why.
	progressEvery = 5 * time.Second
)

// membershipActor feeds gossip and peers' messages to the agreement on the view.
// It is forming until it answers the join, and after that only reports members that have gone.
type membershipActor struct {
	node      *node
	pid       *actor.PID
	formation *membership.Formation
	join      *errand // nil once answered
}

// Messages to the membership actor.
type (
	found  struct{ member *messages.Member }
	absent struct {
		id    string
		cause error
	}
	giveUp        struct{ cause error }
	refused       struct{ cause error }
	logProgress   struct{}
	formationStep struct {
		from *peer
		step *messages.Formation
	}
)

func newMembership(n *node, join *errand) *membershipActor {
	return &membershipActor{node: n, join: join, formation: membership.NewFormation(n.Self, n.Size)}
}

// These implement env.DiscoveryHandler.
func (a *membershipActor) Found(m *messages.Member) { a.node.send(a.pid, found{m}) }
func (a *membershipActor) Refused(cause error)      { a.node.send(a.pid, refused{cause}) }
func (a *membershipActor) Silent(id string) {
	a.node.send(a.pid, absent{id, errors.New("went silent")})
}
func (a *membershipActor) Left(id string) { a.node.send(a.pid, absent{id, errLeft}) }

func (a *membershipActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.pid = ctx.Self()
		a.node.Discovery.Start(a)
		a.logLater()
	case found:
		a.found(m.member)
	case formationStep:
		a.apply(a.formation.Receive(m.from.Id, m.step))
	case absent:
		if m.id != a.node.Self.Id {
			a.node.giveUpOn(a.node.peer(&messages.Member{Id: m.id}), m.cause)
		}
	case memberGone:
		a.apply(a.formation.Lost(m.peer.Id, m.peer.gone))
	case logProgress:
		a.logProgress()
	case giveUp:
		a.fail(fmt.Errorf("%w: %s", m.cause, a.progress()))
	case refused:
		a.fail(m.cause)
	case faulted:
		a.fail(m.cause)
	}
}

func (a *membershipActor) apply(effects membership.Effects) {
	for _, s := range effects.Sends {
		a.node.sendControl(a.node.peer(s.To), &messages.Control{Body: &messages.Control_Formation{Formation: s.Message}})
	}
	if effects.Err != nil {
		a.fail(effects.Err)
	} else if effects.View != nil && a.join != nil {
		a.node.tell(viewAgreed{effects.View, a.join})
		a.join = nil
	}
}

func (a *membershipActor) fail(err error) {
	if a.join != nil {
		a.join.finish(err)
		a.join = nil
	}
}

func (a *membershipActor) found(m *messages.Member) {
	if p := a.node.peers[m.Id]; p != nil && a.join != nil {
		p.gone, p.announced = nil, false // It was only slow, and no view has counted on it yet.
	}
	a.apply(a.formation.Found(m))
}

func (a *membershipActor) logLater() {
	a.node.Clock.After(progressEvery, func() { a.node.send(a.pid, logProgress{}) })
}

func (a *membershipActor) logProgress() {
	if a.join != nil {
		a.node.Log.Info("waiting for the group", "progress", a.progress())
		a.logLater()
	}
}

func (a *membershipActor) progress() string {
	count, missing := a.formation.Progress()
	text := fmt.Sprintf("found %d of %d members", count, a.node.Size)
	if count == a.node.Size {
		text += ", but not all have agreed on the ranks"
	} else if len(missing) > 0 {
		text += "; missing " + rankList(missing)
	}
	if err := a.node.Discovery.Obstacle(); err != nil {
		text += fmt.Sprintf("; cannot reach %v", err)
	}
	return text
}
