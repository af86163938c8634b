package membership

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/messages"
)

// Formation agrees on the first view. It is a pure state machine.
//
// Whoever first sees the right number of members orders them, and the list floods
// along a binomial tree over its ranks. A member accepts one list at a time. Acceptance
// gathers up the tree and the commit comes down it, so a view exists only if all its
// members have accepted it, and each member needs only log n links.
//
// In a group that is open to newcomers, more members than it needs are no error. Lists can
// then conflict, and one that some member has refused is dropped for another attempt.
type Formation struct {
	self  *messages.Member
	rules Rules

	seen     map[string]*messages.Member
	list     *messages.View // once accepted
	attempt  uint32
	refused  map[uint64]bool
	parent   *messages.Member
	children []*messages.Member
	awaited  int  // children that have not yet accepted
	ended    bool // committed or failed
}

// NewFormation starts with no member seen, not even self.
func NewFormation(self *messages.Member, rules Rules) *Formation {
	return &Formation{self: self, rules: rules, seen: make(map[string]*messages.Member), refused: make(map[uint64]bool)}
}

// Undecided reports whether this member has accepted no list, and so is in no view that exists.
func (f *Formation) Undecided() bool { return f.list == nil && !f.ended }

// Found takes a member that gossip has found. In an open group, the owner calls Propose
// a little later, so that most members choose from the same ones.
func (f *Formation) Found(m *messages.Member) Effects {
	if f.ended {
		return Effects{}
	}
	if other := f.rival(m); other != nil {
		if _, replaced := f.rules.Exited(other); replaced {
			delete(f.seen, other.Id)
		} else if _, stale := f.rules.Exited(m); stale || f.list != nil {
			return Effects{}
		} else {
			addresses := []string{other.Address, m.Address}
			slices.Sort(addresses)
			return f.fail(fmt.Errorf("two members were given rank %d: at %s and %s", *m.Rank, addresses[0], addresses[1]))
		}
	}
	if f.seen[m.Id] = m; f.rules.open() {
		return Effects{}
	}
	return f.Propose()
}

// rival returns the other member that was given m's rank. There is at most one.
func (f *Formation) rival(m *messages.Member) *messages.Member {
	if m.Rank != nil {
		for _, other := range f.seen {
			if givenRank(other) == *m.Rank && other.Id != m.Id {
				return other
			}
		}
	}
	return nil
}

// Propose starts a list, if this member has seen enough others.
func (f *Formation) Propose() Effects {
	size := f.rules.Size
	if !f.Undecided() || len(f.seen) < size || f.seen[f.self.Id] == nil {
		return Effects{}
	}
	if len(f.seen) > size && !f.rules.open() {
		return f.fail(fmt.Errorf("the group has its %d members already", size))
	}
	chosen := slices.SortedFunc(maps.Values(f.seen), func(a, b *messages.Member) int {
		return cmp.Or(cmp.Compare(uint32(givenRank(a)), uint32(givenRank(b))), cmp.Compare(a.Id, b.Id))
	})
	if indexOf(chosen[:size], f.self.Id) < 0 {
		chosen[size-1] = f.seen[f.self.Id] // The seed lets no other propose.
	}
	list := &messages.View{Number: 1, Members: assignRanks(chosen[:size])}
	list.Lineage = hash(list, uint64(f.attempt)) | 1
	return f.accept(list, "")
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
		switch {
		case m.Id != id || f.ended:
		case f.rules.open() && f.awaited > 0:
			return f.retry()
		default:
			return f.fail(fmt.Errorf("lost the member at %s while agreeing on ranks: %w", m.Address, cause))
		}
	}
	return Effects{}
}

// Receive takes a message from another member.
func (f *Formation) Receive(from string, message *messages.Formation) Effects {
	if list := message.GetPropose(); list != nil {
		return f.proposed(from, list, message.Attempt)
	}
	if message.GetRetry() {
		f.refused[message.List] = true
	}
	if f.ended || RankOf(f.list, from) < 0 {
		return Effects{}
	}
	switch {
	case message.GetReject() != "":
		return f.fail(errors.New(message.GetReject()))
	case message.List != f.list.Lineage:
	case message.GetAccepted():
		f.awaited--
		return f.passUp(nil)
	case message.GetCommit():
		return f.commit(nil)
	case message.GetRetry():
		f.attempt = max(f.attempt, message.Attempt)
		return f.retry()
	}
	return Effects{}
}

func (f *Formation) proposed(from string, list *messages.View, attempt uint32) (effects Effects) {
	answer := rejection(fmt.Sprintf("more than %d members want to join the group", f.rules.Size))
	switch {
	case f.list != nil && f.list.Lineage == list.Lineage:
		return Effects{}
	case f.Undecided() && !f.refused[list.Lineage] && len(list.Members) == f.rules.Size && RankOf(list, f.self.Id) >= 0:
		f.attempt = max(f.attempt, attempt)
		return f.accept(list, from)
	case f.rules.open():
		f.refused[list.Lineage] = true
		answer = &messages.Formation{Step: &messages.Formation_Retry{Retry: true}, List: list.Lineage, Attempt: f.attempt}
	case !f.ended && RankOf(f.list, from) >= 0:
		effects = f.fail(errors.New(answer.GetReject())) // That member can never accept this one's list.
	}
	effects.Sends = sendAll(effects.Sends, answer, &messages.Member{Id: from})
	return effects
}

func (f *Formation) accept(list *messages.View, from string) Effects {
	f.list = list
	rank := RankOf(list, f.self.Id)
	if rank > 0 {
		f.parent = list.Members[rank&(rank-1)]
	}
	for bit := 1; rank&bit == 0 && rank+bit < f.rules.Size; bit *= 2 {
		f.children = append(f.children, list.Members[rank+bit])
	}
	f.awaited = len(f.children)
	others := slices.DeleteFunc(f.neighbours(), func(m *messages.Member) bool { return m.Id == from })
	return f.passUp(f.send(nil, &messages.Formation{Step: &messages.Formation_Propose{Propose: list}}, others...))
}

func (f *Formation) passUp(sends []Send) Effects {
	switch {
	case f.awaited > 0:
		return Effects{Sends: sends}
	case f.parent == nil:
		return f.commit(sends)
	}
	return Effects{Sends: f.send(sends, &messages.Formation{Step: &messages.Formation_Accepted{Accepted: true}}, f.parent)}
}

func (f *Formation) commit(sends []Send) Effects {
	f.ended, f.seen = true, nil
	return Effects{Sends: f.send(sends, &messages.Formation{Step: &messages.Formation_Commit{Commit: true}}, f.children...), View: f.list}
}

// Overtaken ends the formation, since a view is known to exist.
func (f *Formation) Overtaken(lineage uint64) Effects {
	var effects Effects
	switch {
	case f.ended || f.list == nil:
	case f.list.Lineage == lineage:
		effects.Sends = f.commit(nil).Sends
	case f.awaited > 0:
		effects = f.retry()
	}
	f.ended, f.seen = true, nil
	return effects
}

// retry drops a list that can never commit, since one of its members has not passed it up and never will.
func (f *Formation) retry() Effects {
	sends := f.send(nil, &messages.Formation{Step: &messages.Formation_Retry{Retry: true}}, f.neighbours()...)
	f.refused[f.list.Lineage] = true
	f.list, f.parent, f.children, f.attempt = nil, nil, nil, f.attempt+1
	return Effects{Sends: sends}
}

func (f *Formation) fail(err error) Effects {
	f.ended = true
	return Effects{Sends: sendAll(nil, rejection(err.Error()), f.neighbours()...), Err: err}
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

// send adds a message about the accepted list.
func (f *Formation) send(sends []Send, message *messages.Formation, to ...*messages.Member) []Send {
	message.List, message.Attempt = f.list.Lineage, f.attempt
	return sendAll(sends, message, to...)
}

func sendAll(sends []Send, message *messages.Formation, to ...*messages.Member) []Send {
	for _, m := range to {
		sends = append(sends, Send{m, &messages.Control{Body: &messages.Control_Formation{Formation: message}}})
	}
	return sends
}

// Progress returns how many members are known and, if all of those were given ranks, the ranks still missing.
func (f *Formation) Progress() (found int, missing []int) {
	if f.list != nil {
		return f.rules.Size, nil
	}
	taken := make([]bool, f.rules.Size)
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
