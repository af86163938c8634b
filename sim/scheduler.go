package sim

import (
	"container/heap"
	"math/rand/v2"
	"time"
)

// simulation is the state of one run.
type simulation struct {
	random *rand.Rand
	trace  trace
	result Result

	now, ended time.Duration
	events     events
	scheduled  uint64

	ranks    []*rank
	watched  []watch
	wires    map[wireKey]*wire
	borrowed int // packets received and not released
}

// event is something that happens on one rank.
type event struct {
	at    time.Duration
	order uint64
	rank  *rank
	do    func()
}

type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(event)) }

func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].order < e[j].order
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func (s *simulation) at(when time.Duration, r *rank, do func()) {
	s.scheduled++
	heap.Push(&s.events, event{when, s.scheduled, r, do})
}

func (s *simulation) run() {
	for len(s.events) > 0 {
		e := heap.Pop(&s.events).(event)
		s.now = e.at
		e.do()
		e.rank.executor.Drain()
	}
}

// delay draws a time around a typical one, and now and then a far longer one.
func (s *simulation) delay(typical time.Duration) time.Duration {
	if s.random.IntN(16) == 0 {
		typical *= 50
	}
	return 1 + time.Duration(s.random.Int64N(2*int64(typical)))
}
