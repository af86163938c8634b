package membership

import (
	"cmp"
	"slices"

	"github.com/muster/muster/messages"
)

// A quorum is a majority of the view, where exactly half counts if it holds rank 0. Or it is
// every member that had not provably exited when the ballot began.
//
// The second kind is safe because it asks everyone who could still decide, and because the
// wills show that those who exited had not decided. What they had merely accepted does not
// matter: with less than a majority alive, no ballot can learn of it any more. Exits that come to
// light during a ballot do not count for it, since another leader may have had their votes meanwhile.

// rankBits is the part of a ballot that makes it its leader's own.
const rankBits = 16

// round is one ballot, at its leader.
type round struct {
	ballot uint64
	// exited marks, by rank, those that a quorum can do without.
	exited    []bool
	standings map[string]*messages.Standing
	// proposal is nil until a quorum has promised, and all who answer are ready.
	proposal *messages.View
}

// outbid abandons a round that a higher ballot has overtaken. Leaders rest for unequal times, so that one gets through.
func (s *Succession) outbid(ballot uint64) {
	s.highest = max(s.highest, ballot)
	if s.round != nil && s.round.ballot < ballot {
		s.round, s.resting = nil, 1+min(s.rank, 3)
	}
}

func (s *Succession) exitedRanks() []bool {
	exited := make([]bool, len(s.view.Members))
	for id, will := range s.exits {
		if rank := RankOf(s.view, id); rank >= 0 && numberIn(will) <= s.view.Number {
			exited[rank] = true
		}
	}
	return exited
}

func (s *Succession) startRound() {
	s.highest = (s.highest>>rankBits+1)<<rankBits | uint64(s.rank)
	s.promised = s.highest
	s.round = &round{ballot: s.promised, exited: s.exitedRanks(), standings: make(map[string]*messages.Standing)}
	s.contacts.askAgain()
}

func (s *Succession) request() *messages.Change {
	m := &messages.Change{Ballot: s.round.ballot, Proposal: s.round.proposal, Missing: s.missing}
	if m.Awaited = s.awaited[:min(len(s.awaited), mostAwaited)]; s.missing != nil {
		m.Standing = s.standing(false) // For its exits.
	}
	return m
}

// mostAwaited keeps the requests of a large group small.
const mostAwaited = 64

func (s *Succession) lead() {
	if s.round == nil {
		if s.resting > 0 {
			return
		}
		s.startRound()
	}
	r := s.round
	r.standings[s.self.Id] = s.standing(true)
	votes, absent := s.count()
	quorum := s.quorum(votes)
	if s.awaited != nil || quorum {
		s.missing = nil
	}
	switch {
	case s.awaited != nil:
	case !quorum:
		s.lackQuorum(absent)
	case r.proposal != nil:
		s.decide(r.proposal)
	case s.candidatesHaveAnswered(votes):
		s.propose(votes)
	}
	if s.round == r {
		for _, m := range s.view.Members {
			if m.Id != s.self.Id {
				s.ask(m, s.request)
			}
		}
	}
}

// count sorts the ranks into those that have done their part in this phase, those that do not answer, and the awaited.
func (s *Succession) count() (votes []bool, absent []int32) {
	r := s.round
	votes, s.awaited = make([]bool, len(s.view.Members)), nil
	for rank, m := range s.view.Members {
		switch standing := r.standings[m.Id]; {
		case r.proposal != nil && standing.GetAcceptedBallot() == r.ballot:
			votes[rank] = true
		case rank != s.rank && s.unreachable(m.Id):
			absent = append(absent, int32(rank))
		case r.proposal == nil && standing.GetSeat() != nil:
			votes[rank] = true
		default:
			s.awaited = append(s.awaited, int32(rank))
		}
	}
	return votes, absent
}

func (s *Succession) quorum(votes []bool) bool {
	count, everyone := 0, true
	for rank, voted := range votes {
		if voted {
			count++
		}
		everyone = everyone && (voted || s.round.exited[rank])
	}
	return 2*count > len(votes) || 2*count == len(votes) && votes[0] || everyone || s.rules.AllowMinority
}

// lackQuorum turns to the wills of the absent.
func (s *Succession) lackQuorum(absent []int32) {
	absent = slices.DeleteFunc(absent, func(rank int32) bool { return s.round.exited[rank] })
	if !slices.Equal(absent, s.missing) || s.resting == 0 {
		s.prove(absent)
		s.resting = 1 // Looking is not free, so do it once a tick.
	}
	if view := s.decidedByTheDead(); view != nil {
		s.decide(view)
	} else if !slices.Equal(s.exitedRanks(), s.round.exited) {
		s.startRound()
		s.lead()
	} else {
		if !slices.Equal(absent, s.missing) {
			s.missing = absent
			s.contacts.askAgain()
		}
		s.checkPassedOver(s.request())
	}
}

// decidedByTheDead returns the proposal that a will names, if its leader decided it and died before telling anyone.
func (s *Succession) decidedByTheDead() *messages.View {
	if !s.superseded() {
		return nil
	}
	for _, m := range s.view.Members {
		if accepted := s.round.standings[m.Id].GetAccepted(); accepted != nil {
			for _, will := range s.exits {
				if will == WillOf(accepted) {
					return accepted
				}
			}
		}
	}
	return nil
}

// newcomers returns the candidates that there is room for, beside those who voted.
func (s *Succession) newcomers(votes []bool) []*messages.Member {
	room := s.rules.capacity()
	for _, voted := range votes {
		if voted {
			room--
		}
	}
	fit := slices.DeleteFunc(slices.Clone(s.candidates), func(m *messages.Member) bool {
		standing := s.round.standings[m.Id]
		return s.contacts.of(m.Id).doubt >= lastChance || standing != nil && standing.Seat == nil
	})
	return fit[:min(len(fit), max(0, room))]
}

// candidatesHaveAnswered makes sure that each newcomer is still waiting.
func (s *Succession) candidatesHaveAnswered(votes []bool) bool {
	all := true
	for _, m := range s.newcomers(votes) {
		if s.round.standings[m.Id] == nil {
			s.ask(m, s.question)
			all = false
		}
	}
	return all
}

func (s *Succession) propose(votes []bool) {
	r := s.round
	var latest uint64
	for _, m := range s.view.Members {
		if standing := r.standings[m.Id]; standing.GetAcceptedBallot() > latest {
			latest, r.proposal = standing.AcceptedBallot, standing.Accepted
		}
	}
	if r.proposal == nil {
		r.proposal = s.compose(votes)
	}
	s.acceptedBallot, s.accepted = r.ballot, r.proposal
	s.contacts.askAgain()
	s.lead()
}

type seated struct {
	*messages.Member
	*messages.Seat
}

// compose makes a view of those who voted, and the newcomers.
func (s *Succession) compose(votes []bool) *messages.View {
	next := &messages.View{Number: s.view.Number + 1, Lineage: s.view.Lineage}
	var all []seated
	taken := make(map[int32]bool)
	seat := func(m *messages.Member, seat *messages.Seat) {
		seat.Progress, taken[seat.Slot] = s.round.standings[m.Id].Seat.Progress, true
		all = append(all, seated{m, seat})
	}
	for rank, m := range s.view.Members {
		if votes[rank] {
			held, said := SeatOf(s.view, rank), s.round.standings[m.Id].Seat
			seat(m, &messages.Seat{Slot: held.Slot, Since: held.Since, PreviousRank: said.PreviousRank, Completed: said.Completed})
		}
	}
	newcomers := s.newcomers(votes)
	slices.SortStableFunc(newcomers, func(a, b *messages.Member) int { return cmp.Compare(givenRank(b), givenRank(a)) })
	for _, m := range newcomers {
		slot := givenRank(m)
		for lowest := int32(0); slot < 0 || taken[slot]; lowest++ {
			slot = lowest
		}
		seat(m, &messages.Seat{Slot: slot, Since: next.Number, PreviousRank: -1})
	}
	slices.SortFunc(all, func(a, b seated) int { return cmp.Compare(a.Slot, b.Slot) })
	for _, one := range all {
		next.Members, next.Seats = append(next.Members, one.Member), append(next.Seats, one.Seat)
	}
	return next
}

// decide tells everyone concerned who answers. The others hear when they ask.
func (s *Succession) decide(view *messages.View) {
	concerned := slices.Concat(s.view.Members, s.candidates)
	for rank, m := range view.Members {
		if SeatOf(view, rank).Since == view.Number && indexOf(s.candidates, m.Id) < 0 {
			concerned = append(concerned, m)
		}
	}
	concerned = slices.DeleteFunc(concerned, func(m *messages.Member) bool { return m.Id == s.self.Id || s.unreachable(m.Id) })
	s.learn(view)
	for _, m := range concerned {
		s.send(m, &messages.Change{Decided: view})
	}
}
