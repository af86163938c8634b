package membership

import (
	"github.com/muster/muster/messages"
)

// This is how a Succession takes what others say.

// Receive takes a message from anyone.
func (s *Succession) Receive(from string, m *messages.Change) Effects {
	if m.Lineage != 0 && s.view != nil && m.Lineage != s.view.Lineage {
		return Effects{}
	}
	sender := &messages.Member{Id: from}
	s.contacts.of(from).heard()
	if m.Decided != nil {
		s.learn(m.Decided)
	}
	switch mine := s.view.GetNumber(); {
	case m.View > mine:
		s.send(sender, &messages.Change{Ask: true})
	case m.View < mine && m.Ask:
		s.send(sender, &messages.Change{Decided: s.view})
	case m.View == mine:
		s.hear(from, m)
		if m.Ask {
			acceptedJustNow := m.Proposal != nil && m.Ballot == s.promised
			s.send(sender, &messages.Change{Standing: s.standing(!acceptedJustNow)})
		}
	}
	return s.step()
}

// hear takes a message about the view that this member knows.
func (s *Succession) hear(from string, m *messages.Change) {
	if m.Standing != nil {
		s.takeStanding(from, m.Standing)
	}
	if s.rank < 0 || RankOf(s.view, from) < 0 {
		return
	}
	if m.Ask && (m.Standing != nil || m.Ballot != 0) {
		s.begin()
	}
	if m.Ballot != 0 && m.Ballot >= s.promised {
		s.outbid(m.Ballot)
		s.promised, s.missing, s.awaited = m.Ballot, m.Missing, m.Awaited
		s.prove(m.Missing)
		s.checkPassedOver(m)
		if m.Proposal != nil {
			s.acceptedBallot, s.accepted = m.Ballot, s.shareMembers(m.Proposal)
			for rank, member := range m.Proposal.Members {
				if SeatOf(m.Proposal, rank).Since == m.Proposal.Number {
					s.watch(member)
				}
			}
		}
	}
}

// shareMembers has a proposal use this view's records of the survivors, who keep their order.
func (s *Succession) shareMembers(proposal *messages.View) *messages.View {
	rest := s.view.Members
	for i, m := range proposal.Members {
		if at := indexOf(rest, m.Id); at >= 0 {
			proposal.Members[i], rest = rest[at], rest[at+1:]
		}
	}
	return proposal
}

func (s *Succession) takeStanding(from string, standing *messages.Standing) {
	for _, exit := range standing.Exits {
		s.exits[exit.Member] = exit.Will
	}
	s.contacts.of(from).outside = standing.Outsider != nil
	if s.rank < 0 {
		return
	}
	if standing.Outsider != nil && standing.Seat != nil {
		s.consider(standing.Outsider)
	}
	for _, m := range standing.Candidates {
		s.consider(m)
	}
	s.outbid(standing.Promised)
	if r := s.round; r != nil && (standing.Promised == r.ballot || standing.Outsider != nil) {
		r.standings[from] = standing
	}
}

func (s *Succession) consider(m *messages.Member) {
	if indexOf(s.candidates, m.Id) < 0 && RankOf(s.view, m.Id) < 0 && !s.unreachable(m.Id) && len(s.candidates) < MaxSize {
		s.candidates = append(s.candidates, m)
		s.watch(m)
	}
}

// watch gets hold of a newcomer's will, which can be done only while it lives. Gossip may not have found it yet.
func (s *Succession) watch(m *messages.Member) { s.rules.Exited(m) }

// prove looks for proof that some ranks have exited.
func (s *Succession) prove(ranks []int32) {
	for _, rank := range ranks {
		if rank >= 0 && int(rank) < len(s.view.Members) {
			m := s.view.Members[rank]
			if will, _ := s.rules.Exited(m); will != 0 {
				s.exits[m.Id] = will
			}
		}
	}
}
