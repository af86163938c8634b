package actors

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster/muster/messages"
)

// inquire asks every rank about a call. A shorter inquiry takes over from a longer one.
func (g *Group) inquire(c *call, kind inquiry) {
	t := c.talking()
	if c.failure != nil || t.inquiry != 0 && t.inquiry <= kind {
		return
	}
	if t.inquiry == 0 {
		t.answered = make(map[int]bool)
		g.report(c, g.others(c), true)
	}
	t.inquiry = kind
	due := verdictDue(c.callKey)
	wait := time.Duration(kind)
	if g.allHeard(c) {
		wait = 0
	}
	g.node.Clock.After(wait, func() { g.tell(due) })
}

// allHeard reports whether an inquiry has nothing more to learn. For a mismatch, a
// rank that has yet to make the call is worth a short wait.
func (g *Group) allHeard(c *call) bool {
	t := c.talk
	return !slices.ContainsFunc(g.others(c), func(rank int) bool {
		absent := t.inquiry == mismatchInquiry && t.reports[rank].GetState() == messages.CallReport_ABSENT
		return g.gone[rank] == nil && (!t.answered[rank] || absent)
	})
}

func (g *Group) concludeIfHeard(c *call) {
	t := c.talk
	if t != nil && t.inquiry != 0 && c.failure == nil && len(t.answered)+len(g.goneList) >= c.scope.size-1 && g.allHeard(c) {
		g.conclude(c)
	}
}

func (g *Group) verdictDue(key verdictDue) {
	if c := g.calls.find(callKey(key)); c != nil {
		g.conclude(c)
	}
}

func (g *Group) conclude(c *call) {
	if c.talk.disputed {
		g.fail(c, g.mismatch(c))
		return
	}
	timeout := &messages.Failure{Cause: messages.Failure_TIMEOUT}
	for _, rank := range g.others(c) {
		state := c.talk.reports[rank].GetState()
		if state == messages.CallReport_ABSENT || !c.talk.answered[rank] && state != messages.CallReport_FINISHED {
			timeout.Ranks = append(timeout.Ranks, int32(rank))
		}
	}
	g.fail(c, timeout)
}

// mismatch names the first field on which the reports differ.
func (g *Group) mismatch(c *call) *messages.Failure {
	reports := maps.Clone(c.talk.reports)
	reports[g.rank] = c.report(messages.CallReport_RUNNING)
	fields := reports[g.rank].Call.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if failure := poll(reports, string(fields.Get(i).Name()), fieldOf(fields.Get(i))); len(failure.Opinions) > 1 {
			return failure
		}
	}
	// The rank that differs has not said how.
	return poll(reports, "digest", func(r *messages.CallReport) (string, bool) { return fmt.Sprintf("%x", r.Digest), r.Digest != 0 })
}

func fieldOf(field protoreflect.FieldDescriptor) func(*messages.CallReport) (string, bool) {
	return func(r *messages.CallReport) (string, bool) {
		return r.Call.ProtoReflect().Get(field).String(), r.Call != nil
	}
}

// poll sorts the ranks by their value of one field.
func poll(reports map[int]*messages.CallReport, field string, valueOf func(*messages.CallReport) (string, bool)) *messages.Failure {
	failure := &messages.Failure{Cause: messages.Failure_MISMATCH, Field: field}
	for _, rank := range slices.Sorted(maps.Keys(reports)) {
		value, known := valueOf(reports[rank])
		if !known {
			continue
		}
		i := slices.IndexFunc(failure.Opinions, func(o *messages.Failure_Opinion) bool { return o.Value == value })
		if i < 0 {
			i, failure.Opinions = len(failure.Opinions), append(failure.Opinions, &messages.Failure_Opinion{Value: value})
		}
		failure.Opinions[i].Ranks = append(failure.Opinions[i].Ranks, int32(rank))
	}
	return failure
}
