package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/messages"
)

// violate ends the run.
func (s *simulation) violate(format string, args ...any) {
	s.violations = append(s.violations, fmt.Errorf("sim: at %v, "+format, append([]any{s.now}, args...)...))
}

type viewKey struct {
	lineage uint64
	number  uint32
}

func idsOf(view *messages.View) []string {
	ids := make([]string, len(view.Members))
	for i, m := range view.Members {
		ids[i] = m.Id
	}
	return ids
}

// agree checks a view that a process has learnt against any other of its number, and returns the one to keep.
func (p *process) agree(view *messages.View) *messages.View {
	key := viewKey{view.Lineage, view.Number}
	first := p.views[key]
	if first == nil {
		if p.views == nil {
			p.views = make(map[viewKey]*messages.View)
		}
		first, p.views[key] = view, view
		p.result.Views++
		p.reach(newView)
		if view.Number > p.newest.GetNumber() {
			p.newest = view
		}
		p.announce("is first to learn view %d: %v", view.Number, idsOf(view))
	}
	if slices.EqualFunc(first.Members, view.Members, func(a, b *messages.Member) bool { return a.Id == b.Id }) {
		return first
	}
	if !p.config.Member.AllowMinority {
		p.violate("two views have the number %d: processes %v, and %v", view.Number, idsOf(first), idsOf(view))
	}
	return view
}

// quorumWithout says whether the group can go on if some more processes crash. The survivors may not
// know of the newest view. To find it out they need a quorum, and one of them must have seen it proposed.
func (s *simulation) quorumWithout(victims []*process) bool {
	var known *messages.View
	var reach uint32
	for _, p := range slices.DeleteFunc(s.living(), func(p *process) bool { return slices.Contains(victims, p) }) {
		if p.gossip.view.GetNumber() > known.GetNumber() {
			known = p.gossip.view
		}
		reach = max(reach, known.GetNumber(), p.proposedAfter+1)
	}
	return reach >= s.newest.GetNumber() && s.hasQuorum(known, victims) && s.hasQuorum(s.newest, victims)
}

// hasQuorum states the rule apart from the protocol: a majority, or half with rank 0, or all that have not provably exited.
func (s *simulation) hasQuorum(view *messages.View, victims []*process) bool {
	var survivors, lost []*process
	for _, m := range view.GetMembers() {
		if p := s.processWith(m.Id); p.gone() || slices.Contains(victims, p) {
			lost = append(lost, p)
		} else {
			survivors = append(survivors, p)
		}
	}
	if len(survivors) == 0 {
		return false
	}
	if len(survivors) > len(lost) || len(survivors) == len(lost) && survivors[0].member.Id == view.Members[0].Id {
		return true
	}
	return !slices.ContainsFunc(lost, func(p *process) bool {
		witness := func(other *process) bool { return other.member.Host == p.member.Host }
		return !p.gossip.heardByAll && !slices.ContainsFunc(survivors, witness)
	})
}

func (p *process) checkLeaks() {
	if p.borrowed != 0 || len(p.ends) > 0 || p.unfinished > 0 {
		p.violate("process %d closed with %d packets never released, %d links open and %d requests unanswered",
			p.index, p.borrowed, len(p.ends), p.unfinished)
	}
}

func (s *simulation) verdict() error {
	errs := slices.Clip(s.violations)
	for _, p := range s.processes {
		if p.err != nil {
			errs = append(errs, fmt.Errorf("process %d: %w", p.index, p.err))
		}
	}
	if s.violations == nil && s.active > 0 {
		errs = append(errs, s.hang())
	}
	return errors.Join(errs...)
}

// hang unwinds the programs that wait, to learn where they do.
func (s *simulation) hang() error {
	var places []string
	waiting := make(map[string][]int)
	for _, p := range s.processes {
		if !p.returned && !p.crashed {
			p.stop()
			place := cmp.Or(p.waitsIn, "its start")
			if waiting[place] == nil {
				places = append(places, place)
			}
			waiting[place] = append(waiting[place], p.index)
		}
	}
	for i, place := range places {
		places[i] = fmt.Sprintf("\n\tprocess %s in %s", algorithms.FormatRanks(waiting[place], ", "), place)
	}
	why := "nothing more can happen"
	if len(s.events) > 0 {
		why = fmt.Sprint("the run has reached its limit of ", cmp.Or(s.config.Limit, DefaultLimit))
	}
	return fmt.Errorf("sim: a hang at %v: %s; waiting are%s", s.now, why, strings.Join(places, ""))
}
