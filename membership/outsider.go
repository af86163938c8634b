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
// since any may know of a newer view, and gives up if the group has ended.
func (s *Succession) search() {
	known := without(slices.Concat(s.view.GetMembers(), s.acquainted()), s.self.Id)
	for range min(knocks, len(known)) {
		s.turn++
		if m := known[s.turn%len(known)]; s.rank < 0 || RankOf(s.view, m.Id) < 0 {
			s.ask(m, s.question)
		}
	}
	if s.seat != nil && (s.rank < 0 || s.toldEvicted) && s.hasEnded() {
		s.out.Err = ErrEnded
	}
}

// hasEnded needs proof, since the group may live on in newcomers that this member has never
// heard of. Every member of its view must have exited. If their wills name a later view, its hash
// must show that it held nobody else.
func (s *Succession) hasEnded() bool {
	wills := make(map[string]uint64)
	for _, m := range s.view.GetMembers() {
		if m.Id == s.self.Id {
			continue
		}
		if wills[m.Id] = s.exits[m.Id]; wills[m.Id] == 0 {
			wills[m.Id], _ = s.rules.Exited(m)
		}
		if wills[m.Id] == 0 {
			return false
		}
	}
	if len(wills) == 0 {
		return false
	}
	number, allExited := s.lastWilled(wills)
	return number <= s.view.Number || allExited
}
