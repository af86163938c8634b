package sim

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

// simulation is the state of one run.
type simulation struct {
	config  Config
	program func(context.Context, *muster.Group) error
	random  *rand.Rand
	trace   trace
	result  Result

	now       time.Duration
	events    events
	scheduled uint64

	processes []*process
	// active counts the processes that have neither returned nor crashed, and joined those whose Join has succeeded.
	active, joined int
	watched        []watch
	ports          map[portKey]*port

	cuts     []*cut
	triggers []*trigger
	drawn    []Kind
	// undrawn counts the random faults still to come, and unhealed the faults that are armed or in force.
	undrawn, unhealed int
	// disturbed is the last time that a fault struck or healed, and disturbedSetUp says that one struck before all had joined.
	disturbed      time.Duration
	disturbedSetUp bool

	views      map[viewKey]*messages.View
	newest     *messages.View
	violations []error
}

// event is something that happens on one process or, with none, to the world.
type event struct {
	at      time.Duration
	order   uint64
	process *process
	do      func()
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.order < other.order
}

// events is a binary heap. container/heap would allocate for each.
type events []event

func (h *events) push(e event) {
	*h = append(*h, e)
	all, i := *h, len(*h)-1
	for ; i > 0 && e.before(&all[(i-1)/2]); i = (i - 1) / 2 {
		all[i] = all[(i-1)/2]
	}
	all[i] = e
}

func (h *events) pop() event {
	all, size := *h, len(*h)-1
	first, last, i := all[0], all[size], 0
	for child := 1; child < size; i, child = child, 2*child+1 {
		if child+1 < size && all[child+1].before(&all[child]) {
			child++
		}
		if last.before(&all[child]) {
			break
		}
		all[i] = all[child]
	}
	all[i] = last
	all[size], *h = event{}, all[:size]
	return first
}

func (s *simulation) at(when time.Duration, p *process, do func()) {
	s.scheduled++
	s.events.push(event{when, s.scheduled, p, do})
}

// later has something happen to the world.
func (s *simulation) later(d time.Duration, do func()) { s.at(s.now+d, nil, do) }

// maxAtOnce is more events than any group needs in one instant. It ends a loop that takes no time.
const maxAtOnce = 10_000_000

func (s *simulation) run() {
	limit := cmp.Or(s.config.Limit, DefaultLimit)
	for atOnce := 0; len(s.events) > 0 && s.events[0].at <= limit && s.active > 0 && s.violations == nil; atOnce++ {
		e := s.events.pop()
		if e.at > s.now {
			s.now, atOnce = e.at, 0
		} else if atOnce == maxAtOnce {
			s.violate("time has stood still for %d events", atOnce)
		}
		if e.process == nil {
			e.do()
		} else {
			e.process.handle(e.do)
		}
	}
}

// delay draws a time around a typical one, and now and then a far longer one.
func (s *simulation) delay(typical time.Duration) time.Duration {
	if s.config.Network != nil {
		return typical
	}
	if s.oneIn(16) {
		typical *= 50
	}
	return s.upTo(2 * typical)
}

func (s *simulation) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(s.random.Int64N(int64(limit)))
}

func (s *simulation) oneIn(n int) bool { return s.random.IntN(n) == 0 }

// anyScale draws a number below a limit, with each power of two as likely as the next.
func (s *simulation) anyScale(limit int) int {
	low := 1 << s.random.IntN(math.Ilogb(float64(limit)))
	return low + s.random.IntN(low)
}
