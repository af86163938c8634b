package membership

import (
	"slices"

	"github.com/muster/muster/messages"
)

// Verdict is what a view means for a run of steps. Every member works out the same one.
type Verdict struct {
	// Steps is how many are committed.
	Steps uint64
	// Donor is the rank whose state the Needy ranks take, or -1 if nobody holds the newest.
	// Any other rank has that state, once it has committed the step that it prepared.
	Donor int
	Needy []int
}

// VerdictOf commits the step in doubt if every survivor has done its work. A member commits
// by itself only when it knows that of all members. So the two never disagree, even if that member is gone.
func VerdictOf(view *messages.View) Verdict {
	v := Verdict{Donor: -1}
	for _, seat := range view.Seats {
		v.Steps = max(v.Steps, seat.Progress.GetSteps())
	}
	survived := func(seat *messages.Seat) bool { return seat.Since < view.Number }
	prepared := len(view.Seats) > 0
	for _, seat := range view.Seats {
		prepared = prepared && (!survived(seat) || seat.Progress.GetPrepared() && seat.Progress.Steps == v.Steps)
	}
	if prepared {
		v.Steps++
	}
	// One that comes back may have the newest state too, but is believed only if no survivor does.
	fallback := -1
	for rank := range view.Members {
		seat := SeatOf(view, rank)
		p := seat.Progress
		holds := p.GetHasState() && p.Steps == v.Steps
		if survived(seat) && (holds || p.GetPrepared() && p.Steps+1 == v.Steps) {
			if v.Donor < 0 {
				v.Donor = rank
			}
			continue
		}
		if fallback < 0 && (holds || v.Steps == 0) {
			fallback = len(v.Needy)
		}
		v.Needy = append(v.Needy, rank)
	}
	if v.Donor < 0 && fallback >= 0 {
		v.Donor = v.Needy[fallback]
		v.Needy = slices.Delete(v.Needy, fallback, fallback+1)
	}
	return v
}
