package launch

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster/muster/internal/host"
)

const (
	// A rank is given up on after this many failures in a row, each within provenAfter of the
	// start. That is longer than a Join waits. A kill is seldom the program's fault, so it takes more.
	maxFailures, maxKills = 5, 500
	provenAfter           = 5 * time.Minute
	// Ranks never end at one instant, so a kill this soon after the first has finished counts as before it.
	finishingTakes = time.Second
)

// A ledger decides which of a job's dead processes are replaced, and how the job ended.
type ledger struct {
	ranks []record
	// finished is when a process first exited with 0, and finisher is its rank.
	finished time.Time
	finisher int
	// formed is set once a process that had joined has ended, and deserted once all of those have.
	formed, deserted bool
	// suspect is set once a rank was given up on. The others may be failing for want of it.
	suspect bool
	// failed is the first failure that nothing made good. missed is the first kill that
	// came too late to be, which is no failure if the others finish.
	failed, missed error
}

type record struct {
	failures, kills int
	// replaced is how the process before the present one ended.
	replaced *ExitError
}

func newLedger(ranks int) *ledger { return &ledger{ranks: make([]record, ranks)} }

// enter says whether to start the rank again, and gives a line for the user if there is news.
func (l *ledger) enter(e exit, othersRunning int) (replace bool, news string) {
	r := &l.ranks[e.rank]
	l.formed = l.formed || e.join == host.Joined
	late := l.deserted || e.join == host.TooLate || e.join == host.Joining && !l.finished.IsZero()
	switch {
	case late && r.replaced != nil:
		l.leaveVacant(r.replaced)
		return false, fmt.Sprintf("the group had ended before the new rank %d could join", e.rank)
	case e.failure == nil:
		if l.finished.IsZero() {
			l.finished, l.finisher = e.at, e.rank
		}
		return false, ""
	case !l.finished.IsZero():
		if e.at.Sub(l.finished) > finishingTakes {
			l.fail(e.failure)
		}
		l.leaveVacant(e.failure)
		return false, fmt.Sprintf("%v; not replaced, since rank %d has finished", e.failure, l.finisher)
	}
	if why := l.objection(r, e, othersRunning); why != "" {
		l.fail(e.failure)
		return false, fmt.Sprintf("%v; not replaced, since %s", e.failure, why)
	}
	r.replaced = e.failure
	return true, e.failure.Error()
}

// objection counts a failure against its rank, and returns any reason not to try again.
func (l *ledger) objection(r *record, e exit, othersRunning int) string {
	switch {
	case e.lived >= provenAfter:
		r.failures, r.kills = 0, 0
	case e.failure.killed():
		r.kills++
	default:
		r.failures++
	}
	switch {
	case othersRunning == 0:
		return "no rank is left to take the state from"
	case r.failures == maxFailures || r.kills == maxKills:
		l.suspect = true
		return fmt.Sprintf("it has failed %d times in a row", r.failures+r.kills)
	case l.suspect && !e.failure.killed():
		return "another rank keeps failing too"
	}
	return ""
}

// leaveVacant excuses only a kill. A program's own failure at the end may be that of saving its results.
func (l *ledger) leaveVacant(death *ExitError) {
	if death.killed() {
		l.missed = cmp.Or(l.missed, error(death))
	} else {
		l.fail(death)
	}
}

func (l *ledger) fail(death *ExitError) { l.failed = cmp.Or(l.failed, error(death)) }

// verdict is nil if the job did its work.
func (l *ledger) verdict() error {
	if l.finished.IsZero() {
		return cmp.Or(l.missed, l.failed)
	}
	return l.failed
}
