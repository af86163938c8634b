package actors

import (
	"errors"
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/membership"
	"github.com/muster/muster/messages"
)

const (
	// progressEvery is how often a member that waits for a view logs why.
	progressEvery = 5 * time.Second
	// proposeAfter lets those that start together in an open group find each other, before any picks the first view.
	proposeAfter = 20 * time.Millisecond
)

// membershipActor feeds gossip and peers' messages to the agreement on views, and answers those who wait for one.
// It is forming until it knows that a view exists.
type membershipActor struct {
	node       *node
	pid        *actor.PID
	formation  *membership.Formation
	succession *membership.Succession

	forming, seeded, running bool
	proposing, ticking       bool
	ticks                    int

	waits []*viewWait
	// evicted is set until a caller has been told.
	evicted bool
}

// Messages to the membership actor, besides *viewWait.
type (
	found     struct{ member *messages.Member }
	seeded    struct{ running bool }
	silent    struct{ id string }
	departure struct {
		id   string
		will uint64
	}
	// rumouredDeparture came by gossip, and not on a link.
	rumouredDeparture departure
	linkBroke         struct {
		id        string
		connected bool
	}
	refused       struct{ cause error }
	formationStep struct {
		from *peer
		step *messages.Formation
	}
	changeStep struct {
		from *peer
		step *messages.Change
	}
	proposeFirstView struct{}
	membershipTick   struct{}
	// review has the waits looked at, as does every other message.
	review struct{}
)

func newMembership(n *node, join *viewWait) *membershipActor {
	rules := membership.Rules{Size: n.Size, MaxSize: n.MaxSize, AllowMinority: n.AllowMinority, Exited: n.Discovery.Exited}
	return &membershipActor{
		node: n, forming: true, waits: []*viewWait{join},
		formation: membership.NewFormation(n.Self, rules), succession: membership.NewSuccession(n.Self, rules),
	}
}

func (a *membershipActor) tell(message any) { a.node.send(a.pid, message) }

func (a *membershipActor) tellAfter(d time.Duration, message any) {
	a.node.Clock.After(d, func() { a.tell(message) })
}

// These implement env.DiscoveryHandler.
func (a *membershipActor) Seeded(running bool)         { a.tell(seeded{running}) }
func (a *membershipActor) Found(m *messages.Member)    { a.tell(found{m}) }
func (a *membershipActor) Refused(cause error)         { a.tell(refused{cause}) }
func (a *membershipActor) Silent(id string)            { a.tell(silent{id}) }
func (a *membershipActor) Left(id string, will uint64) { a.tell(rumouredDeparture{id, will}) }

func (a *membershipActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.pid = ctx.Self()
		a.node.Discovery.Start(a)
		a.tellAfter(a.node.JoinTimeout, waitIsLate{a.waits[0]})
	case *viewWait:
		a.takeWait(m)
	case cancelWait:
		a.cancelWait(m.viewWait)
	case waitIsLate:
		a.waitIsLate(m.viewWait)
	case silent:
		a.absent(m.id, errors.New("went silent"), false)
		a.apply(a.succession.Silent(m.id))
	case rumouredDeparture:
		a.absent(m.id, errLeft, true)
		a.apply(a.succession.Left(m.id, m.will))
	default:
		if !a.node.parting {
			a.agree(m)
		}
	}
	a.review()
}

// agree takes a message that may lead to a view.
func (a *membershipActor) agree(message any) {
	switch m := message.(type) {
	case seeded:
		a.seeded, a.running = true, a.running || m.running
	case found:
		a.found(m.member)
	case formationStep:
		a.applyFormation(a.formation.Receive(m.from.Id, m.step))
	case proposeFirstView:
		a.proposing = false
		a.applyFormation(a.formation.Propose())
		return
	case memberGone:
		a.applyFormation(a.formation.Lost(m.peer.Id, m.peer.gone))
	case changeStep:
		a.apply(a.succession.Receive(m.from.Id, m.step))
		if world := a.node.world; a.succession.Changing() && world != nil && world.id == a.node.newest {
			world.view.change(m.from.Id)
		}
	case departure:
		a.apply(a.succession.Left(m.id, m.will))
	case linkBroke:
		if !m.connected { // A member is announced gone only once, and may be on a later list too.
			a.applyFormation(a.formation.Lost(m.id, env.ErrUnreachable))
		}
		a.apply(a.succession.Broken(m.id, m.connected))
	case ready:
		a.ready(m)
	case membershipTick:
		a.ticking = false
		a.tick()
	case refused:
		if a.forming {
			a.failWaits(m.cause)
		}
	case faulted:
		if a.forming {
			a.failWaits(m.cause) // Later views ask again for whatever was lost.
		}
	}
	a.formOpenGroup()
}

// formOpenGroup proposes a first view only once a seed has said that there is none, and else asks to be let in.
func (a *membershipActor) formOpenGroup() {
	switch {
	case !a.forming || a.node.MaxSize == 0 || !a.seeded || !a.formation.Undecided():
	case a.running:
		a.stopForming(0)
	case !a.proposing:
		a.proposing = true
		a.tellAfter(proposeAfter, proposeFirstView{})
	}
}

func (a *membershipActor) stopForming(lineage uint64) {
	a.forming = false
	a.send(a.formation.Overtaken(lineage).Sends)
	if a.node.world == nil && len(a.waits) > 0 {
		a.tell(ready{})
	}
}

func (a *membershipActor) absent(id string, cause error, left bool) {
	if id != a.node.Self.Id {
		p := a.node.peer(&messages.Member{Id: id})
		p.left = p.left || left
		a.node.giveUpOn(p, p.links, cause)
	}
}

func (a *membershipActor) found(m *messages.Member) {
	if a.forming {
		// Gossip keeps its record anyway, so the view's copy can go.
		if p := a.node.peer(m); !p.left {
			p.gone, p.announced = nil, false // It was only slow, and no view has counted on it yet.
		}
	}
	a.applyFormation(a.formation.Found(m))
	a.apply(a.succession.Found(m))
}

func (a *membershipActor) applyFormation(effects membership.Effects) {
	if effects.View != nil {
		a.apply(a.succession.Enter(effects.View))
	}
	if a.send(effects.Sends); effects.Err != nil {
		a.failWaits(effects.Err)
	}
}

func (a *membershipActor) apply(effects membership.Effects) {
	n := a.node
	if n.parting {
		return
	}
	entered := effects.View != nil && n.learn(effects.View)
	if effects.View != nil && a.forming {
		a.stopForming(effects.View.Lineage)
	}
	a.send(effects.Sends)
	switch {
	case entered && a.succession.Evicted():
		a.passOver(n.world.view)
	case entered:
		a.evicted = false
	case errors.Is(effects.Err, membership.ErrEvicted) && n.world != nil:
		n.Log.Warn("evicted: the group went on without this member")
		n.world.view.evict()
		a.evicted = !a.failWaits(effects.Err)
	case effects.Err != nil:
		a.failWaits(effects.Err)
	}
}

func (a *membershipActor) send(sends []membership.Send) {
	for _, s := range sends {
		a.node.sendControl(a.node.peer(s.To), s.Message)
	}
}

func (a *membershipActor) tick() {
	a.apply(a.succession.Tick())
	_, stuck := a.succession.Stuck()
	for _, w := range a.waits {
		if w.stuckFor += membership.TickEvery; !stuck || a.forming || w.watching {
			w.stuckFor = 0
		} else if w.stuckFor >= a.node.JoinTimeout {
			a.tell(waitIsLate{w})
		}
	}
	if a.ticks++; a.ticks%int(progressEvery/membership.TickEvery) == 0 && a.wantsView() {
		a.node.Log.Info("waiting for the group", "progress", a.progress())
	}
}

// progress says what keeps this member from a view.
func (a *membershipActor) progress() string {
	n, view := a.node, a.succession.View()
	missing, stuck := a.succession.Stuck()
	var text string
	switch awaited := a.succession.Awaited(); {
	case a.forming:
		text = a.progressOfFirstView()
	case missing != nil:
		text = fmt.Sprintf("view %d has no quorum without %s", view.Number, rankList(ints(missing)))
	case stuck:
		text = "no member of the group answers"
	case membership.RankOf(view, n.Self.Id) < 0:
		return fmt.Sprintf("waiting as a spare, outside view %d of %d members", view.GetNumber(), len(view.GetMembers()))
	case !a.succession.Changing():
		return fmt.Sprintf("view %d has %d of the %d members that it needs", view.Number, len(view.Members), n.MinSize)
	case awaited != nil:
		return fmt.Sprintf("view %d is waiting for %s to call Next", view.Number, rankList(ints(awaited)))
	default:
		return fmt.Sprintf("view %d is waiting for its lowest rank to answer", view.Number)
	}
	if err := n.Discovery.Obstacle(); err != nil {
		text += fmt.Sprintf("; cannot reach %v", err)
	}
	return text
}

func (a *membershipActor) progressOfFirstView() string {
	count, missing := a.formation.Progress()
	text := fmt.Sprintf("found %d of %d members", count, a.node.Size)
	if count >= a.node.Size {
		text += ", but not all have agreed on the ranks"
	} else if len(missing) > 0 {
		text += "; missing " + rankList(missing)
	}
	return text
}
