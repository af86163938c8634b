// Package membership finds members by gossip, and agrees on views of them.
// It moves no payloads.
package membership

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/messages"
)

// MaxSize is the most members in a view, which must fit in one frame.
const MaxSize = 2048

// Formation agrees on the first view. It is a pure state machine.
//
// Whoever first sees the right number of members orders them, and the list floods
// along a binomial tree over its ranks. A member accepts one list, ever. Acceptance
// gathers up the tree and the commit comes down it, so a view exists only if all its
// members have accepted it, and each member needs only log n links.
type Formation struct {
	self *messages.Member
	size int

	seen     map[string]*messages.Member
	list     *messages.View // once accepted
	parent   *messages.Member
	children []*messages.Member
	awaited  int  // children that have not yet accepted
	ended    bool // committed or failed
}

// Effects is what the owner of a Formation must do after an event.
type Effects struct {
	Sends []Send
	// View is set when the view is agreed, and Err when it never can be.
	View *messages.View
	Err  error
}

// Send is a message for a member, of whom only the id may be known.
type Send struct {
	To      *messages.Member
	Message *messages.Formation
}

// NewFormation starts with no member seen, not even self.
func NewFormation(self *messages.Member, size int) *Formation {
	return &Formation{self: self, size: size, seen: make(map[string]*messages.Member)}
}

// Found takes a member that gossip has found.
func (f *Formation) Found(m *messages.Member) Effects {
	if f.list != nil || f.ended {
		return Effects{}
	}
	if m.Rank != nil {
		for _, other := range f.seen {
			if other.Rank != nil && *other.Rank == *m.Rank && other.Id != m.Id {
				addresses := []string{other.Address, m.Address}
				slices.Sort(addresses)
				return f.fail(fmt.Errorf("two members were given rank %d: at %s and %s", *m.Rank, addresses[0], addresses[1]))
			}
		}
	}
	f.seen[m.Id] = m
	if len(f.seen) < f.size || f.seen[f.self.Id] == nil {
		return Effects{}
	}
	if len(f.seen) > f.size {
		return f.fail(fmt.Errorf("the group has its %d members already", f.size))
	}
	return f.accept(&messages.View{Number: 1, Members: assignRanks(slices.Collect(maps.Values(f.seen)))}, "")
}

// assignRanks keeps the ranks that were given, and deals the rest so that a host's are adjacent.
func assignRanks(members []*messages.Member) []*messages.Member {
	slices.SortFunc(members, func(a, b *messages.Member) int {
		return cmp.Or(cmp.Compare(a.Hostname, b.Hostname), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Id, b.Id))
	})
	ranked := make([]*messages.Member, len(members))
	var rest []*messages.Member
	for _, m := range members {
		if m.Rank != nil {
			ranked[*m.Rank] = m
		} else {
			rest = append(rest, m)
		}
	}
	for rank := range ranked {
		if ranked[rank] == nil {
			ranked[rank], rest = rest[0], rest[1:]
		}
	}
	return ranked
}

// Lost takes a member that has left, gone silent or broken its link.
func (f *Formation) Lost(id string, cause error) Effects {
	delete(f.seen, id)
	// Only a neighbour matters. Any other may have committed and finished already.
	for _, m := range f.neighbours() {
		if m.Id == id {
			return f.fail(fmt.Errorf("lost the member at %s while agreeing on ranks: %w", m.Address, cause))
		}
	}
	return Effects{}
}

// Receive takes a message from another member.
func (f *Formation) Receive(from string, message *messages.Formation) Effects {
	if list := message.GetPropose(); list != nil {
		return f.proposed(from, list)
	}
	if f.ended || RankOf(f.list, from) < 0 {
		return Effects{}
	}
	switch step := message.Step.(type) {
	case *messages.Formation_Accepted:
		f.awaited--
		return f.passUp(nil)
	case *messages.Formation_Commit:
		return f.commit(nil)
	case *messages.Formation_Reject:
		return f.fail(errors.New(step.Reject))
	}
	return Effects{}
}

func (f *Formation) proposed(from string, list *messages.View) Effects {
	sameID := func(a, b *messages.Member) bool { return a.Id == b.Id }
	reason := fmt.Sprintf("more than %d members want to join the group", f.size)
	switch {
	case f.list != nil && slices.EqualFunc(f.list.Members, list.Members, sameID):
		return Effects{}
	case f.list == nil && !f.ended && len(list.Members) == f.size && RankOf(list, f.self.Id) >= 0:
		return f.accept(list, from)
	}
	var effects Effects
	if RankOf(f.list, from) >= 0 {
		effects = f.fail(errors.New(reason)) // That member can never accept this one's list.
	}
	effects.Sends = append(effects.Sends, Send{&messages.Member{Id: from}, rejection(reason)})
	return effects
}

// RankOf returns a member's rank in a view, or -1.
func RankOf(view *messages.View, id string) int {
	return slices.IndexFunc(view.GetMembers(), func(m *messages.Member) bool { return m.Id == id })
}

func (f *Formation) accept(list *messages.View, from string) Effects {
	f.list = list
	rank := RankOf(list, f.self.Id)
	if rank > 0 {
		f.parent = list.Members[rank&(rank-1)]
	}
	for bit := 1; rank&bit == 0 && rank+bit < f.size; bit *= 2 {
		f.children = append(f.children, list.Members[rank+bit])
	}
	f.awaited = len(f.children)
	others := slices.DeleteFunc(f.neighbours(), func(m *messages.Member) bool { return m.Id == from })
	return f.passUp(sendAll(nil, others, &messages.Formation{Step: &messages.Formation_Propose{Propose: list}}))
}

func (f *Formation) passUp(sends []Send) Effects {
	switch {
	case f.awaited > 0:
		return Effects{Sends: sends}
	case f.parent == nil:
		return f.commit(sends)
	}
	return Effects{Sends: append(sends, Send{f.parent, &messages.Formation{Step: &messages.Formation_Accepted{Accepted: true}}})}
}

func (f *Formation) commit(sends []Send) Effects {
	f.ended, f.seen = true, nil
	return Effects{Sends: sendAll(sends, f.children, &messages.Formation{Step: &messages.Formation_Commit{Commit: true}}), View: f.list}
}

func (f *Formation) fail(err error) Effects {
	if f.ended {
		return Effects{}
	}
	f.ended = true
	return Effects{Sends: sendAll(nil, f.neighbours(), rejection(err.Error())), Err: err}
}

func rejection(reason string) *messages.Formation {
	return &messages.Formation{Step: &messages.Formation_Reject{Reject: reason}}
}

func (f *Formation) neighbours() []*messages.Member {
	all := slices.Clone(f.children)
	if f.parent != nil {
		all = append(all, f.parent)
	}
	return all
}

func sendAll(sends []Send, to []*messages.Member, message *messages.Formation) []Send {
	for _, m := range to {
		sends = append(sends, Send{m, message})
	}
	return sends
}

// Progress returns how many members are known and, if all of those were given ranks, the ranks still missing.
func (f *Formation) Progress() (found int, missing []int) {
	if f.list != nil {
		return f.size, nil
	}
	taken := make([]bool, f.size)
	for _, m := range f.seen {
		if m.Rank == nil {
			return len(f.seen), nil
		}
		taken[*m.Rank] = true
	}
	for rank, ok := range taken {
		if !ok {
			missing = append(missing, rank)
		}
	}
	return len(f.seen), missing
}
