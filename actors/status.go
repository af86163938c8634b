package actors

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/membership"
	"github.com/muster/muster/messages"
)

const (
	// statusWait is how long a member has to answer.
	statusWait = time.Second
	// keptDisagreements is how many of those found too late a member remembers.
	keptDisagreements = 16
	// maxRunningShown keeps the answer of a rank with thousands of open calls short.
	maxRunningShown = 64
)

// status asks every member of the view what it is doing, and answers the same question.
type status struct {
	node          *node
	pid           *actor.PID
	rounds        map[uint64]*statusRound
	lastRound     uint64
	disagreements []string
}

// Messages to the status actor, besides *statusRound.
type (
	statusFrom struct {
		peer *peer
		*messages.StatusTraffic
	}
	statusDue uint64
)

type statusRound struct {
	errand
	id      uint64
	request *messages.StatusRequest
	status  *messages.Status
	awaited int
}

// Status returns the view, what each member is doing, and who is being waited for.
// Members that have not answered within a second, or when the context ends, are marked.
func (g *Group) Status(ctx context.Context, request *messages.StatusRequest) (*messages.Status, error) {
	n := g.node
	round := &statusRound{errand: errand{node: n}, request: request}
	round.cancel = func() { n.send(n.status.pid, statusDue(round.id)) }
	round.begin = func() {
		if n.groupsClosed() {
			round.finish(ErrClosed)
			return
		}
		n.status.lastRound++
		round.id = n.status.lastRound
		n.send(n.status.pid, round)
	}
	err := round.run(ctx)
	return round.status, err
}

func newStatus(n *node) *status {
	s := &status{node: n, rounds: make(map[uint64]*statusRound)}
	s.pid = n.ctx.SpawnPrefix(n.props(s), "status")
	return s
}

func (s *status) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *statusRound:
		s.ask(m)
	case statusFrom:
		s.traffic(m)
	case statusDue:
		s.conclude(uint64(m))
	case memberGone:
		for _, id := range slices.Sorted(maps.Keys(s.rounds)) {
			s.take(id, m.peer, &messages.MemberStatus{Trouble: troubleOf(m.peer)})
		}
	case faulted, *actor.Stopping:
		s.concludeAll()
	}
}

func troubleOf(p *peer) string { return validText(cmp.Or(p.gone, errLeft)) }

func (s *status) send(to *peer, traffic *messages.StatusTraffic) {
	s.node.sendControl(to, &messages.Control{Body: &messages.Control_Status{Status: traffic}})
}

func (s *status) ask(round *statusRound) {
	world := s.node.world
	round.awaited = world.Size()
	round.status = &messages.Status{
		Job: world.name, View: world.id, Lineage: world.view.Lineage,
		AskedRank: int32(world.rank), Members: make([]*messages.MemberStatus, world.Size()),
	}
	s.rounds[round.id] = round
	s.node.Clock.After(statusWait, func() { s.node.send(s.pid, statusDue(round.id)) })
	for rank, m := range world.members {
		switch {
		case rank == world.rank:
			s.take(round.id, m, s.own(round.request))
		case s.outside():
			s.take(round.id, m, s.asInNewestView(m))
		case m.gone != nil:
			s.take(round.id, m, &messages.MemberStatus{Trouble: troubleOf(m)})
		default:
			s.send(m, &messages.StatusTraffic{Round: round.id, Body: &messages.StatusTraffic_Request{Request: round.request}})
		}
	}
}

// outside reports whether the group has a view without this member.
func (s *status) outside() bool { return s.node.newest > s.node.world.id }

// asInNewestView is for an evicted member, to which all the others seem gone, since they have hung up on it.
func (s *status) asInNewestView(p *peer) *messages.MemberStatus {
	newest := s.node.views.succession.View()
	if membership.RankOf(newest, p.Id) < 0 {
		return &messages.MemberStatus{Trouble: fmt.Sprintf("is not in view %d", newest.Number)}
	}
	return &messages.MemberStatus{View: newest.Number}
}

func (s *status) traffic(m statusFrom) {
	if reply := m.GetReply(); reply != nil {
		s.take(m.Round, m.peer, reply)
	} else {
		s.send(m.peer, &messages.StatusTraffic{Round: m.Round, Body: &messages.StatusTraffic_Reply{Reply: s.own(m.GetRequest())}})
	}
}

func (s *status) take(id uint64, from *peer, reply *messages.MemberStatus) {
	round, rank := s.rounds[id], slices.Index(s.node.world.members, from)
	if round == nil || rank < 0 || round.status.Members[rank] != nil {
		return
	}
	if reply.View != 0 && reply.View != round.status.View { // Its ranks and calls are another view's.
		reply = &messages.MemberStatus{View: reply.View, Trouble: fmt.Sprintf("is in view %d", reply.View)}
	}
	reply.Rank, reply.Hostname, reply.Address = int32(rank), from.Hostname, from.Address
	round.status.Members[rank] = reply
	if round.awaited--; round.awaited == 0 {
		delete(s.rounds, id)
		round.status.Stalls = stalls(round.status.Members)
		round.finish(nil)
	}
}

func (s *status) conclude(id uint64) {
	if s.rounds[id] != nil {
		for _, m := range s.node.world.members {
			s.take(id, m, &messages.MemberStatus{Trouble: "does not answer"})
		}
	}
}

func (s *status) concludeAll() {
	for _, id := range slices.Sorted(maps.Keys(s.rounds)) {
		s.conclude(id)
	}
}

func (s *status) noteDisagreement(text string) {
	if !slices.Contains(s.disagreements, text) {
		s.node.Log.Warn("a rank disagrees on a call that has returned here", "detail", text)
		s.disagreements = append(s.disagreements[max(0, len(s.disagreements)+1-keptDisagreements):], text)
	}
}

func (s *status) own(request *messages.StatusRequest) *messages.MemberStatus {
	n, calls := s.node, max(1, int(request.GetCalls()))
	own := &messages.MemberStatus{View: n.world.id, Standing: s.standing(), Disagreements: slices.Clone(s.disagreements)}
	// The whole group is listed even when it has ended, to show how far it got.
	own.Groups = []*messages.GroupStatus{n.world.status(calls)}
	for _, g := range n.groupList {
		if !g.IsWhole() && g.view == n.world.view {
			own.Groups = append(own.Groups, g.status(calls))
		}
	}
	for _, d := range n.devices {
		own.Devices = append(own.Devices, d.status())
	}
	for _, m := range n.views.succession.Candidates() {
		own.Spares = append(own.Spares, m.Address)
	}
	return own
}

func (s *status) standing() string {
	n := s.node
	switch outside, waiting := s.outside(), n.views.wantsView(); {
	case outside && waiting:
		return "was evicted; " + n.views.progress()
	case outside:
		return fmt.Sprintf("was evicted, and has not called Next to join view %d", n.newest)
	case waiting || n.world.view.ending != nil:
		return n.views.progress()
	}
	return ""
}

// Key names the group on all its members, and no other group.
func (g *Group) Key() string { return fmt.Sprintf("%s/%d", g.members[0].Id, g.idOf(0)) }

func (g *Group) viewRank(rank int) int32 {
	return int32(slices.Index(g.node.world.members, g.members[rank]))
}

func (g *Group) status(calls int) *messages.GroupStatus {
	s := &messages.GroupStatus{Key: g.Key(), Name: g.name, Sequence: g.ordered()}
	for c := range g.calls.all() {
		if c.request != nil && len(s.Running) < maxRunningShown {
			running := g.callStatus(&c.record)
			for _, rank := range c.worker.awaitedRanks() {
				running.WaitingOn = append(running.WaitingOn, g.viewRank(rank))
			}
			s.Running = append(s.Running, running)
		}
	}
	for _, r := range g.wildcards[:min(len(g.wildcards), maxRunningShown)] {
		s.Running = append(s.Running, &messages.CallStatus{Title: fmt.Sprintf("%s with tag %d", anyReceive, r.Tag), Stream: transferStreams})
	}
	for r := range g.flight.newest() {
		if s.Finished = append(s.Finished, g.callStatus(r)); len(s.Finished) == calls {
			break
		}
	}
	return s
}

func (g *Group) callStatus(r *record) *messages.CallStatus {
	return &messages.CallStatus{Title: g.callName(r), Stream: r.stream, Sequence: r.sequence, Call: r.message(), Failed: r.failure != nil}
}
