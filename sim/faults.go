package sim

import (
	"fmt"
	"slices"
	"time"
)

// Fault is something that goes wrong.
type Fault struct {
	Kind Kind
	// Processes are those that it strikes.
	Processes []int
	// It strikes once After has passed, and the first of the processes has then sent or received so many Frames.
	After  time.Duration
	Frames int
	// For is how long it lasts.
	For time.Duration
}

// Kind is a kind of fault.
type Kind string

// The kinds.
const (
	// Crash kills the processes, as SIGKILL does.
	Crash Kind = "crash"
	// Restart kills them too. After For, a new process starts on the host of each, and asks for its rank.
	Restart Kind = "restart"
	// Spare starts a new process with no rank on the host of each, after For.
	Spare Kind = "spare"
	// Pause stops them, as SIGSTOP does.
	Pause Kind = "pause"
	// Partition cuts them off from all others.
	Partition Kind = "partition"
	// OneWay holds back only what they send to the others.
	OneWay Kind = "one-way"
	// Stall holds back what they send to each other, while gossip goes round.
	Stall Kind = "stall"
	// Reset breaks the links among them.
	Reset Kind = "reset"
	// Suspect has gossip tell the others that they are silent.
	Suspect Kind = "suspect"
	// Panic has one of their actors panic, after it has handled a message.
	Panic Kind = "panic"
)

var (
	lastingKinds = []Kind{Pause, Partition, OneWay, Stall, Suspect}
	kinds        = append([]Kind{Crash, Restart, Spare, Reset, Panic}, lastingKinds...)
)

func (f Fault) check() error {
	switch {
	case !slices.Contains(kinds, f.Kind):
		return fmt.Errorf("there is no fault of the kind %q; there are %v", f.Kind, kinds)
	case len(f.Processes) == 0 || len(f.Processes) == 1 && (f.Kind == Stall || f.Kind == Reset):
		return fmt.Errorf("a %s needs more processes than %v", f.Kind, f.Processes)
	case min(slices.Min(f.Processes), f.Frames) < 0 || min(f.After, f.For) < 0:
		return fmt.Errorf("a %s has a negative number: %+v", f.Kind, f)
	case f.For == 0 && slices.Contains(lastingKinds, f.Kind):
		return fmt.Errorf("a %s needs a time to last For", f.Kind)
	}
	return nil
}

func (s *simulation) arm(f Fault) {
	s.unhealed++
	s.later(f.After, func() {
		if f.Frames == 0 {
			s.strike(f)
			return
		}
		s.triggers = append(s.triggers, &trigger{anyFrame, f.Processes[0], f.Frames, func(*process) { s.strike(f) }})
	})
}

// strike applies an armed fault, and heals it in time.
func (s *simulation) strike(f Fault) {
	if last := slices.Max(f.Processes); last >= len(s.processes) {
		s.violate("a %s names process %d, and only %d have started", f.Kind, last, len(s.processes))
		return
	}
	s.result.Faults++
	s.disturbed, s.disturbedSetUp = s.now, s.disturbedSetUp || s.joined < s.config.Ranks
	s.noteFault(f, "strikes")
	var cures []func()
	switch f.Kind {
	case Partition, OneWay, Stall:
		cures = append(cures, s.sever(f))
	case Reset:
		s.reset(f.Processes)
	default:
		for _, index := range f.Processes {
			cures = append(cures, s.processes[index].suffer(f.Kind)...)
		}
	}
	s.later(f.For, func() {
		s.disturbed = s.now
		s.unhealed--
		for _, cure := range cures {
			cure()
		}
		if slices.Contains(lastingKinds, f.Kind) {
			s.noteFault(f, "heals")
			s.spreadNews()
		}
	})
}

func (p *process) suffer(kind Kind) (cures []func()) {
	host := int(p.member.Host)
	switch kind {
	case Crash:
		p.crash()
	case Restart:
		p.crash()
		return []func(){func() { p.start(host, p.member.Rank) }}
	case Spare:
		return []func(){func() { p.start(host, nil) }}
	case Pause:
		p.pauses++
		return []func(){p.fallSilent(p.now), p.unpause}
	case Suspect:
		return []func(){p.fallSilent(p.now - silenceTime)}
	case Panic:
		p.panicsDue++
	}
	return nil
}
