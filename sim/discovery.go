package sim

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/membership"
	"github.com/muster/muster/messages"
)

const (
	gossipDelay, noticeDelay = 200 * time.Microsecond, 2 * time.Microsecond
	// silenceTime is how long gossip puts up with a silent member. The news takes up to rumourTime more.
	silenceTime, rumourTime = 5500 * time.Millisecond, time.Second
)

// discovery stands in for gossip, which is not deterministic. Until there is a view, a process
// hears of those that started before it, and now and then of one that starts later.
type discovery struct {
	*process
	handler env.DiscoveryHandler
	// beliefs holds what this process was last told of each other.
	beliefs             []belief
	lastNews, settledAt time.Duration
	view                *messages.View
	// heardByAll says that the process has left, and that no notice of it was lost.
	heardByAll bool
}

type belief uint8

const (
	unheardOf belief = iota
	present
	silent
	// doubted is a silent member of a new view, which is to be reported again.
	doubted
)

func (d *discovery) Obstacle() error { return nil }

func (d *discovery) Start(h env.DiscoveryHandler) {
	d.handler = h
	running := d.newest != nil
	d.tell(d.delay(gossipDelay), func() { h.Seeded(running) })
	var known []*process
	for _, other := range d.processes {
		if _, missed := d.misses(other); other.gossip.handler != nil && !missed {
			known = append(known, other)
			if other != d.process && (running || d.random.IntN(len(d.processes)) < 2) {
				other.gossip.find(d.delay(gossipDelay), d.process)
			}
		}
	}
	d.find(0, known...)
}

// tell passes news on, after all that went before.
func (d *discovery) tell(after time.Duration, news func()) {
	d.lastNews = max(d.lastNews, d.now+after)
	d.at(d.lastNews, d.process, func() {
		if !d.down {
			news()
		}
	})
}

func (d *discovery) beliefIn(p *process) *belief {
	if missing := len(d.processes) - len(d.beliefs); missing > 0 {
		d.beliefs = append(d.beliefs, make([]belief, missing)...)
	}
	return &d.beliefs[p.index]
}

func (d *discovery) find(after time.Duration, found ...*process) {
	for _, p := range found {
		*d.beliefIn(p) = present
	}
	d.tell(after, func() {
		for _, p := range found {
			d.handler.Found(p.member)
		}
	})
}

// misses reports whether gossip from a process fails to get through, and since when.
func (d *discovery) misses(p *process) (since time.Duration, missed bool) {
	since = d.now
	if missed = len(p.silences) > 0; missed {
		since = slices.Min(p.silences)
	}
	for _, c := range d.cuts {
		if c.partsGossip(d.process, p) {
			since, missed = min(since, c.since), true
		}
	}
	return since, missed
}

// fallSilent has gossip miss a process as if since a time, until the function that it returns is called.
func (p *process) fallSilent(since time.Duration) (speak func()) {
	p.silences = append(p.silences, since)
	p.at(since+silenceTime, nil, p.spreadNews)
	return func() {
		i := slices.Index(p.silences, since)
		p.silences = slices.Delete(p.silences, i, i+1)
	}
}

// spreadNews brings each process's beliefs up to date.
func (s *simulation) spreadNews() {
	for _, p := range s.processes {
		if p.gossip.handler != nil && p.running() && !p.down {
			for _, other := range s.processes {
				if other != p && other.gossip.handler != nil {
					p.gossip.reconsider(other)
				}
			}
		}
	}
}

func (d *discovery) reconsider(p *process) {
	believed := d.beliefIn(p)
	switch since, missed := d.misses(p); {
	case !missed && *believed != present:
		d.find(d.upTo(rumourTime), p)
	case missed && *believed == present && d.now-since >= silenceTime, *believed == doubted && d.now-d.settledAt >= silenceTime:
		*believed = silent
		d.tell(d.upTo(rumourTime), func() { d.handler.Silent(p.member.Id) })
	}
}

func (d *discovery) Settle(view *messages.View) {
	d.view = d.agree(view)
	doubts := false
	for _, m := range view.Members {
		p := d.processWith(m.Id)
		switch _, missed := d.misses(p); {
		case missed && *d.beliefIn(p) != present:
			*d.beliefIn(p), doubts = doubted, true
		case *d.beliefIn(p) == unheardOf:
			*d.beliefIn(p) = present
		}
	}
	if d.settledAt = d.now; doubts {
		d.later(silenceTime, d.spreadNews)
	}
}

func (d *discovery) Exited(m *messages.Member) (will uint64, exited bool) {
	if p := d.processWith(m.Id); p.down && m.Host == d.member.Host {
		return membership.WillOf(p.gossip.view), true
	}
	return 0, false
}

// sayLeft tells the others one after another. A notice is lost where the network is cut.
func (d *discovery) sayLeft() {
	will := membership.WillOf(d.view)
	d.heardByAll = len(d.cuts) == 0
	others := slices.DeleteFunc(slices.Clone(d.processes), func(p *process) bool { return p.gossip.handler == nil || p.down || d.cutOff(d.process, p) })
	var tellNext func()
	tellNext = func() {
		if len(others) > 0 {
			other := &others[0].gossip
			other.tell(0, func() { other.handler.Left(d.member.Id, will) })
			others = others[1:]
			d.later(d.delay(noticeDelay), tellNext)
		}
	}
	d.later(d.delay(gossipDelay), tellNext)
}
