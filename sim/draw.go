package sim

import (
	"slices"
	"time"
)

// Random faults come one after another, each at a drawn time or moment after the last.
// So they overlap, and land in each other's recovery.

const (
	// longestGap ends the wait for a moment that does not come. It outlasts every timeout.
	longestGap = 13 * time.Second
	// longestFault outlasts gossip's patience, a dial and a link that is cut off.
	longestFault = 30 * time.Second
)

// commonKinds has twice those that most often change the view.
var commonKinds = append([]Kind{Crash, Partition, Stall}, kinds...)

func (s *simulation) drawDuringSetUp() {
	if s.undrawn > 0 && s.oneIn(16) {
		s.drawNext()
	} else {
		s.later(longestGap, s.drawAfterSetUp) // A scripted fault may keep some from joining.
	}
}

func (s *simulation) drawAfterSetUp() {
	if s.undrawn == s.config.RandomFaults {
		s.drawNext()
	}
}

func (s *simulation) drawNext() {
	if s.undrawn == 0 {
		return
	}
	s.undrawn--
	s.unhealed++
	fired := false
	fire := func(busy *process) {
		if !fired {
			fired = true
			s.strike(s.drawFault(busy))
			s.drawNext()
		}
	}
	gap := longestGap
	switch t := (&trigger{process: anyProcess, fire: fire}); s.random.IntN(8) {
	case 0:
		gap = s.drawTime(longestGap)
	case 1, 2:
		s.await(t, anyFrame, s.anyScale(512))
	case 3, 4:
		s.await(t, callEnd, s.anyScale(8*s.config.Ranks))
	case 5:
		s.await(t, newView, 1)
	default:
		s.await(t, changeFrame, 1+s.random.IntN(10*s.config.Ranks))
	}
	s.later(gap, func() { fire(nil) })
}

func (s *simulation) await(t *trigger, m moment, count int) {
	t.moment, t.left = m, count
	s.triggers = append(s.triggers, t)
}

// drawTime is as often on the scale of a timeout as on any other.
func (s *simulation) drawTime(limit time.Duration) time.Duration {
	if s.oneIn(2) {
		return s.upTo(limit)
	}
	return time.Duration(s.anyScale(int(limit/time.Millisecond))) * time.Millisecond
}

// drawFault favours the process whose moment it is, if any.
func (s *simulation) drawFault(busy *process) Fault {
	living := s.living()
	s.random.Shuffle(len(living), func(i, j int) { living[i], living[j] = living[j], living[i] })
	if i := slices.Index(living, busy); i > 0 && !s.oneIn(3) {
		living[0], living[i] = living[i], living[0]
	}
	if len(living) == 0 {
		return Fault{Kind: Panic, Processes: []int{0}} // The last process is leaving.
	}
	for {
		kind := s.drawKind()
		if victims := s.drawVictims(kind, living); s.allows(kind, victims, len(living)) {
			f := Fault{Kind: kind}
			for _, p := range victims {
				f.Processes = append(f.Processes, p.index)
			}
			if kind != Crash && kind != Reset && kind != Panic {
				f.For = s.drawTime(longestFault)
			}
			return f
		}
	}
}

// drawKind repeats earlier kinds, since some bugs need several faults of one.
func (s *simulation) drawKind() Kind {
	if len(s.drawn) == 0 || s.oneIn(2) {
		s.drawn = append(s.drawn, commonKinds[s.random.IntN(len(commonKinds))])
		return s.drawn[len(s.drawn)-1]
	}
	return s.drawn[s.random.IntN(len(s.drawn))]
}

func (s *simulation) drawVictims(kind Kind, shuffled []*process) []*process {
	switch {
	case kind == Reset || kind == Stall:
		return shuffled[:min(2+s.random.IntN(2), len(shuffled))]
	case kind == Partition || kind == OneWay:
		return shuffled[:1+s.random.IntN(max(1, len(shuffled)-1))]
	case kind != Spare && s.oneIn(3):
		mates := slices.DeleteFunc(slices.Clone(shuffled), func(p *process) bool { return p.member.Host != shuffled[0].member.Host })
		return mates[:1+s.random.IntN(len(mates))]
	}
	return shuffled[:1]
}

func (s *simulation) allows(kind Kind, victims []*process, living int) bool {
	open := s.config.Member.MaxSize > 0 && s.newest != nil
	switch kind {
	case Reset, Stall:
		return len(victims) > 1
	case Spare:
		return open
	case Restart:
		return open && s.quorumWithout(victims)
	case Crash:
		return living-len(victims) >= max(1, s.config.Member.MinSize) && (s.newest == nil || s.quorumWithout(victims))
	}
	return true
}
