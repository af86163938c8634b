package actors

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

// Ranks agree on a call with no round trip, by the digest on each frame. This file is
// for when that is not enough. Ranks that disagree may never exchange a frame, so a call
// that stalls asks the ranks that it waits on. A wrong digest, or a timeout, asks every
// rank for a verdict, so that the error can say who holds which value, or who is missing.

const (
	// tickEvery paces the search for stalled calls. A call has stalled at its second tick.
	tickEvery = 100 * time.Millisecond
	// lastReportCount is how many calls a rank describes to its peers as it leaves.
	lastReportCount = 256
	// Recovery waits for these, so one that goes on to the next view describes fewer.
	endingReportCount = 4
)

// inquiry is a question to every rank, named by how long it waits for their answers.
type inquiry time.Duration

const (
	timeoutInquiry  = inquiry(50 * time.Millisecond)
	mismatchInquiry = inquiry(300 * time.Millisecond)
)

// talk is what the ranks have said about a call.
type talk struct {
	reports map[int]*messages.CallReport
	// askers are told when this rank makes the call, and if it fails.
	askers   []int
	disputed bool
	inquiry  inquiry
	answered map[int]bool
}

// Messages to a group.
type (
	tick        struct{}
	reportsFrom struct {
		peer *peer
		rank int
		*messages.CallReports
	}
	// stalledOn is a collective's answer to whoIsAwaited.
	stalledOn struct {
		key   callKey
		ranks []int
	}
	verdictDue callKey
	// longDone says that a rank finished a call too long ago to describe it.
	longDone struct {
		key  callKey
		rank int
	}
)

func (c *call) talking() *talk {
	if c.talk == nil {
		c.talk = &talk{reports: make(map[int]*messages.CallReport)}
	}
	return c.talk
}

// watch asks for a tick. A stream of short calls thus costs one timer in 100 ms, which is the node's, so that it keeps no closed group alive.
func (g *Group) watch() {
	g.ticking = true
	if n := g.node; !n.ticking {
		n.ticking = true
		n.Clock.After(tickEvery, n.onTick)
	}
}

func (n *node) tick() {
	n.ticking = false
	for _, g := range n.groupList {
		if g.ticking {
			g.tell(tick{})
		}
	}
}

func (g *Group) tick() {
	g.ticking = false
	for c := range g.calls.all() {
		if c.request == nil || c.failure != nil {
			continue
		}
		switch c.ticks++; {
		case c.ticks < 2:
			g.watch()
		case c.talk != nil && c.talk.disputed:
			g.inquire(c, mismatchInquiry)
		case c.ticks == 2 && c.worker != nil:
			g.node.send(c.worker.pid, whoIsAwaited{})
		}
	}
}

func (g *Group) askAwaited(m stalledOn) {
	if c := g.calls.find(m.key); c != nil && c.failure == nil {
		g.report(c, m.ranks, true)
	}
}

// others returns the other ranks of a call.
func (g *Group) others(c *call) []int { return c.scope.others() }

func (r *record) report(state messages.CallReport_State) *messages.CallReport {
	return &messages.CallReport{
		Stream: r.stream, Sequence: r.sequence, State: state, Digest: r.digest, Call: r.message(), Failure: r.failure,
	}
}

// standing returns where this rank stands in a call.
func (g *Group) standing(key callKey) *messages.CallReport {
	if !g.made(key) {
		return &messages.CallReport{Stream: key.stream, Sequence: key.sequence, State: messages.CallReport_ABSENT}
	}
	if c := g.calls.find(key); c != nil {
		return c.report(messages.CallReport_RUNNING)
	}
	if r := g.flight.find(key); r != nil {
		return r.report(messages.CallReport_FINISHED)
	}
	return &messages.CallReport{Stream: key.stream, Sequence: key.sequence, State: messages.CallReport_FORGOTTEN}
}

func (g *Group) report(c *call, ranks []int, inquiry bool) {
	report := g.standing(c.callKey)
	report.Inquiry = inquiry
	for _, rank := range ranks {
		g.sendReport(rank, report)
	}
}

func (g *Group) sendReport(rank int, report *messages.CallReport) {
	if g.gone[rank] == nil {
		g.sendReports(rank, 0, &messages.CallReports{Reports: []*messages.CallReport{report}})
	}
}

func (g *Group) sendReports(rank, rail int, reports *messages.CallReports) {
	reports.ReplyTo, reports.Rank = g.id, uint32(rank)
	f := g.node.reportsFrame(reports, g.rank)
	f.Rail = rail
	g.node.send(g.remote(rank), f)
}

func (n *node) reportsFrame(reports *messages.CallReports, fromRank int) *env.Outgoing {
	return n.controlFrame(&messages.Control{Body: &messages.Control_Reports{Reports: reports}}, fromRank)
}

// sayClosed tells the ranks that have a link. It describes the last calls, since a
// group that has closed cannot be asked.
func (g *Group) sayClosed() {
	var last []*messages.CallReport
	count := lastReportCount
	if g.view.ending != nil {
		count = endingReportCount
	}
	for r := range g.flight.newest() {
		if last = append(last, r.report(messages.CallReport_FINISHED)); len(last) == count {
			break
		}
	}
	for rank, m := range g.members {
		reports := last
		for _, l := range m.links {
			g.sendReports(rank, l.rail, &messages.CallReports{Reports: reports, Closed: uint32(len(m.links)), Ending: g.view.ending})
			reports = nil
		}
	}
}

func (g *Group) hear(m reportsFrom) {
	if m.rank >= g.Size() {
		return
	}
	for _, report := range m.Reports {
		key := callKey{report.Stream, report.Sequence}
		if why := g.gone[m.rank]; report.Inquiry && why != nil {
			// It may not know that frames between the two were lost.
			g.sendReports(m.rank, 0, &messages.CallReports{Closed: 1, Ending: &messages.Ending{Lost: []string{m.peer.Id}, Reason: validText(why)}})
		} else if report.Inquiry {
			g.sendReport(m.rank, g.standing(key))
		}
		if c := g.callFor(key); c != nil {
			g.weigh(c, m.rank, report)
		} else if report.Call != nil && report.Failure == nil && m.Closed == 0 {
			g.checkLate(key, m.rank, report.Digest)
		}
	}
	if m.Closed > 0 {
		if g.closings[m.rank]++; g.closings[m.rank] >= m.Closed {
			g.lose(m.rank, whyClosed(m.Ending))
		}
	}
	g.matchWildcards()
}

func (g *Group) weigh(c *call, rank int, report *messages.CallReport) {
	if c.failure != nil {
		return
	}
	t := c.talking()
	if report.Inquiry && !slices.Contains(t.askers, rank) {
		t.askers = append(t.askers, rank)
	}
	if report.Failure != nil {
		c.failure = report.Failure
		if c.request != nil {
			g.report(c, t.askers, false)
		}
		g.unwind(c)
		return
	}
	if key := c.callKey; report.State == messages.CallReport_FORGOTTEN {
		// What it sent on other rails may still be on its way.
		g.node.Clock.After(time.Duration(mismatchInquiry), func() { g.tell(longDone{key, rank}) })
	}
	t.reports[rank] = report
	if t.answered != nil {
		t.answered[rank] = true
	}
	if c.request != nil {
		g.compare(c, report)
		g.concludeIfHeard(c)
	}
}

// catchUp deals with what was said before this rank made the call.
func (g *Group) catchUp(c *call) {
	g.report(c, c.talk.askers, false)
	for _, rank := range slices.Sorted(maps.Keys(c.talk.reports)) {
		g.compare(c, c.talk.reports[rank])
	}
	g.concludeIfHeard(c)
}

func (c *call) conflictsWith(report *messages.CallReport) bool {
	return report.Digest != c.digest && (report.State == messages.CallReport_RUNNING || report.State == messages.CallReport_FINISHED)
}

func (g *Group) compare(c *call, report *messages.CallReport) {
	if !c.conflictsWith(report) {
		return
	}
	c.talk.disputed = true
	if report.Inquiry {
		// The asker will reach the verdict, so that not every rank has to ask every other.
		c.ticks = 0
		g.watch()
	} else {
		g.inquire(c, mismatchInquiry)
	}
}

// suspect takes a frame whose digest is wrong.
func (g *Group) suspect(c *call, rank int, digest uint64) {
	if t := c.talking(); t.reports[rank].GetCall() == nil {
		t.reports[rank] = &messages.CallReport{State: messages.CallReport_RUNNING, Digest: digest}
	}
	c.talk.disputed = true
	g.inquire(c, mismatchInquiry)
}

// checkLate takes a digest for a call that is over on this rank.
func (g *Group) checkLate(key callKey, rank int, digest uint64) {
	if r := g.flight.find(key); r != nil && r.failure == nil && r.digest != digest {
		g.node.status.noteDisagreement(fmt.Sprintf("%s: rank %d made another call than this one: %s", g.callName(r), rank, r.summary()))
	}
}

// longDone fails a call that still waits on such a rank, which can only have made another.
func (g *Group) longDone(m longDone) {
	if c := g.calls.find(m.key); c != nil && slices.Contains(c.worker.awaitedRanks(), m.rank) {
		g.fail(c, &messages.Failure{Cause: messages.Failure_MISMATCH, Field: "the call", Opinions: []*messages.Failure_Opinion{
			{Value: "(" + c.summary() + ")", Ranks: []int32{int32(g.rank)}},
			{Value: fmt.Sprintf("another, over %d calls ago,", flightLength), Ranks: []int32{int32(m.rank)}},
		}})
	}
}
