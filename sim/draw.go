package sim

import (
	"slices"
	"time"

	"github.com/muster/muster/messages"
)

// Random faults come one after another, each at a drawn time or frame after the last.
// So they overlap, and land in each other's recovery.

const (
	// longestGap ends the wait for a frame that does not come.
	longestGap = 20 * time.Second
	// longestFault outlasts gossip's patience, a dial and a link that is cut off.
	longestFault = 30 * time.Second
)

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
	switch s.random.IntN(4) {
	case 0:
		gap = s.drawTime(longestGap)
	case 1:
		s.triggers = append(s.triggers, &trigger{func(*process, *messages.Header) bool { return true }, s.anyScale(512), fire})
	default:
		isControl := func(_ *process, h *messages.Header) bool { return h.Kind == messages.Frame_CONTROL }
		s.triggers = append(s.triggers, &trigger{isControl, 1 + s.random.IntN(12*s.config.Ranks), fire})
		gap = s.drawTime(longestGap)
	}
	s.later(gap, func() { fire(nil) })
}

// drawTime is as often on the scale of a timeout as on any other.
func (s *simulation) drawTime(limit time.Duration) time.Duration {
	if s.oneIn(2) {
		return s.upTo(limit)
	}
	return time.Duration(s.anyScale(int(limit/time.Millisecond))) * time.Millisecond
}

// drawFault favours the process that has just handled a frame, if one has.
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
		kind := kinds[s.random.IntN(len(kinds))]
		if s.oneIn(8) {
			kind = Crash
		}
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
