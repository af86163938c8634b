package actors

import (
	"cmp"
	"slices"

	"github.com/muster/muster/messages"
)

// stalls lines the members' running calls up. A rank is missing from a call if it is not
// in it, and either has not got that far or is waited on by a rank that is.
func stalls(members []*messages.MemberStatus) []*messages.Stall {
	type place struct {
		group string
		callKey
	}
	var all []*messages.Stall
	var places []place
	index := make(map[place]*messages.Stall)
	for _, m := range members {
		for _, g := range m.Groups {
			for _, c := range g.Running {
				at := place{g.Key, callKey{c.Stream, c.Sequence}}
				if index[at] == nil {
					index[at] = &messages.Stall{Title: c.Title}
					all, places = append(all, index[at]), append(places, at)
				}
				index[at].Waiting, index[at].Missing = append(index[at].Waiting, m.Rank), append(index[at].Missing, c.WaitingOn...)
			}
		}
	}
	for i, stall := range all {
		for _, m := range members {
			behind := func(g *messages.GroupStatus) bool {
				return g.Key == places[i].group && g.Sequence <= places[i].sequence
			}
			if places[i].stream == 0 && slices.ContainsFunc(m.Groups, behind) {
				stall.Missing = append(stall.Missing, m.Rank)
			}
		}
		stall.Missing = slices.DeleteFunc(stall.Missing, func(rank int32) bool { return slices.Contains(stall.Waiting, rank) })
		slices.Sort(stall.Missing)
		stall.Missing = slices.Compact(stall.Missing)
	}
	all = slices.DeleteFunc(all, func(s *messages.Stall) bool { return len(s.Missing) == 0 })
	slices.SortStableFunc(all, func(a, b *messages.Stall) int { return cmp.Compare(len(b.Waiting), len(a.Waiting)) })
	return all
}
