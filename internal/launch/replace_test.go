package launch

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/internal/host"
)

func TestLedger(t *testing.T) {
	type event struct {
		exit
		replaced bool
	}
	end := func(rank, status int, replaced bool) event {
		e := event{exit{rank: rank, at: time.Unix(1, 0)}, replaced}
		if status != 0 {
			e.failure = &ExitError{Status: status}
		}
		return e
	}
	const killed = 137
	late := func(rank int) event { e := end(rank, 1, false); e.join = host.TooLate; return e }
	delayed := func(e event) event { e.at = e.at.Add(2 * finishingTakes); return e }
	proven := func(e event) event { e.lived = provenAfter; return e }
	times := func(count int, e event) []event { return slices.Repeat([]event{e}, count) }
	for name, c := range map[string]struct {
		events []event
		status int
	}{
		"replaced":                  {[]event{end(1, 7, true), end(0, 0, false), end(1, 0, false)}, 0},
		"killed near the end":       {[]event{end(1, killed, true), late(1), end(0, 0, false)}, 0},
		"failed near the end":       {[]event{end(1, 7, true), late(1), end(0, 0, false)}, 7},
		"killed at the end":         {[]event{end(0, 0, false), end(1, killed, false)}, 0},
		"failed at the end":         {[]event{end(0, 0, false), end(1, 7, false)}, 7},
		"killed well after the end": {[]event{end(0, 0, false), delayed(end(1, killed, false))}, killed},
		"the replacement fails":     {[]event{end(1, killed, true), end(0, 0, false), end(1, 7, false)}, 7},
		"the kill ends all":         {[]event{end(1, killed, true), end(0, 7, true), late(0), late(1)}, killed},
		"keeps being killed":        {append(times(maxKills-1, end(1, killed, true)), end(1, killed, false), end(0, 0, false)), killed},
		"keeps failing": {
			append(times(maxFailures-1, end(1, 7, true)), end(1, 7, false), end(0, killed, true), end(0, 8, false)), 7},
		"fails now and then": {
			slices.Concat(times(maxFailures-1, end(1, 7, true)), times(9, proven(end(1, 7, true))), times(maxFailures-1, end(1, 7, true))), 0},
	} {
		l := newLedger(2)
		for i, e := range c.events {
			if replaced, _ := l.enter(e.exit, 1); replaced != e.replaced {
				t.Errorf("%s: at exit %d, replaced is %v", name, i, replaced)
			}
		}
		status := 0
		if failure, ok := errors.AsType[*ExitError](l.verdict()); ok {
			status = failure.Status
		}
		if status != c.status {
			t.Errorf("%s: the status is %d, want %d", name, status, c.status)
		}
	}
}
