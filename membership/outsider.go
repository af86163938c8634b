package membership

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster/muster/messages"
)

// knocks is how many members one that waits outside keeps in touch with, so that it is not forgotten when one dies.
const knocks = 3

// doorkeepers returns whom to ask for a place: the lowest ranks that answer, or failing those, anyone.
func (s *Succession) doorkeepers() []*messages.Member {
	chosen := s.firstToAnswer(s.view.GetMembers())
	if chosen == nil {
		return s.firstToAnswer(s.acquainted())
	}
	return chosen
}

func (s *Succession) firstToAnswer(members []*messages.Member) (chosen []*messages.Member) {
	for _, m := range members {
		if c := s.contacts[m.Id]; len(chosen) < knocks && !s.unreachable(m.Id) && (c == nil || !c.outside) {
			chosen = append(chosen, m)
		}
	}
	return chosen
}

func (s *Succession) acquainted() []*messages.Member {
	return slices.SortedFunc(maps.Values(s.acquaintances), func(a, b *messages.Member) int { return cmp.Compare(a.Id, b.Id) })
}

// search is for a member that is stuck. It asks a few of all that it has heard of, in turn,
// since any may know of a newer view, and gives up if all have exited.
func (s *Succession) search() {
	known := without(slices.Concat(s.view.GetMembers(), s.acquainted()), s.self.Id)
	for range min(knocks, len(known)) {
		s.turn++
		if m := known[s.turn%len(known)]; s.rank < 0 || RankOf(s.view, m.Id) < 0 {
			s.ask(m, s.question)
		}
	}
	if s.seat != nil && (s.rank < 0 || s.toldEvicted) && s.hasEnded(known) {
		s.out.Err = ErrEnded
	}
}

// hasEnded is certain if the view's members have all exited and knew of no later one. Otherwise
// the group may live on in newcomers, so gossip gets time to find them, and the silent count too.
func (s *Succession) hasEnded(known []*messages.Member) bool {
	if s.view != nil && !slices.ContainsFunc(s.view.Members, func(m *messages.Member) bool {
		will, _ := s.willOf(m)
		return will == 0 || numberIn(will) > s.view.Number
	}) {
		return true
	}
	if s.desertedFor++; !s.allHaveExited(slices.Concat(known, s.strays)) {
		s.desertedFor = 0
	}
	return s.desertedFor > patience || s.desertedFor > 0 && !s.rules.open()
}

func (s *Succession) willOf(m *messages.Member) (will uint64, exited bool) {
	if will = s.exits[m.Id]; will != 0 {
		return will, true
	}
	return s.rules.Exited(m)
}

// allHaveExited passes over others that answer that they wait outside.
func (s *Succession) allHaveExited(known []*messages.Member) (some bool) {
	for _, m := range known {
		if _, exited := s.willOf(m); exited {
			some = true
		} else if c := s.contacts.of(m.Id); !c.outside || c.doubt >= lastChance || RankOf(s.view, m.Id) >= 0 {
			return false
		}
	}
	return some
}
