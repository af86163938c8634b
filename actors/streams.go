package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/messages"
)

// Calls match by their place in a stream. A group's ordered calls are stream 0. Each
// name has a stream of its own, as has each tag from one rank to another, so none of
// them holds up, or counts towards, any other.

const (
	// AnySource, as the peer of a receive, takes whichever sender comes first.
	AnySource = -1
	// MaxTag is the largest tag.
	MaxTag = 1<<tagBits - 1

	tagBits, rankBits = 31, 16
	transferStreams   = 1 << 63
	namedStreams      = 1 << 62
	unusedStream      = 1

	anyReceive = "receive from any source"
)

func transferStream(from, to, tag int) uint64 {
	return transferStreams | uint64(from)<<(tagBits+rankBits) | uint64(to)<<tagBits | uint64(tag)
}

func senderOf(stream uint64) int { return int(uint16(stream >> (tagBits + rankBits))) }

func receiverOf(stream uint64) int { return int(uint16(stream >> tagBits)) }

// checkAddress refuses a request that belongs to no stream, and so can spend no number.
func (g *Group) checkAddress(a *Arguments) error {
	switch {
	case !a.Op.Valid():
		return errors.New("there is no such operation")
	case a.Op != algorithms.Transfer:
		return nil
	case a.Name != "":
		return errors.New("a send or a receive matches by its tag, and takes no name")
	case a.Tag < 0 || a.Tag > MaxTag:
		return fmt.Errorf("tag %d is not from 0 to %d", a.Tag, MaxTag)
	case a.Peer == g.rank:
		return fmt.Errorf("rank %d is this rank", a.Peer)
	case a.Peer == AnySource && a.Refusal != nil:
		return a.Refusal
	case a.Peer >= g.Size() || a.Peer < 0 && (a.Peer != AnySource || !a.Receiving):
		return fmt.Errorf("%d is not a rank of this group of %d", a.Peer, g.Size())
	}
	return nil
}

// address returns who takes part in a call, and spends its number.
func (g *Group) address(a *Arguments) (*scope, callKey) {
	s, stream := g.everyone, uint64(0)
	switch {
	case a.Op == algorithms.Transfer:
		pair := [2]int{g.rank, a.Peer}
		if a.Receiving {
			pair = [2]int{a.Peer, g.rank}
		}
		if s = g.pairs[pair]; s == nil {
			s = g.subscope([]int{pair[0], pair[1]})
			g.pairs[pair] = s
		}
		stream = transferStream(pair[0], pair[1], a.Tag)
	case a.parties != nil:
		s, stream = g.subscope(a.parties), namedStreams|mix(hashText(fmt.Sprint(a.parties)), 1)>>2
	case a.Name != "":
		stream = namedStreams | hashText(a.Name)>>2
	default:
		sequence, _ := g.sequence.GetAndIncrement()
		return s, callKey{0, sequence}
	}
	g.streams[stream]++
	return s, callKey{stream, g.streams[stream] - 1}
}

func (g *Group) subscope(ranks []int) *scope {
	return newScope(g.Topology().Of(ranks), g.node.Settings, ranks, slices.Index(ranks, g.rank))
}

// made reports whether this rank has made a call, finished or not.
func (g *Group) made(key callKey) bool {
	if key.stream == 0 {
		return key.sequence < g.ordered()
	}
	return key.sequence < g.streams[key.stream]
}

// mustQueue reports whether a request has to wait for its sender to be known. Receives
// of one tag match in the order in which they were made, so one behind a wildcard does too.
func (g *Group) mustQueue(r *Request) bool {
	return r.Receiving && (r.Peer == AnySource || sharesTag(g.wildcards, r))
}

func sharesTag(requests []*Request, r *Request) bool {
	return slices.ContainsFunc(requests, func(other *Request) bool { return other.Tag == r.Tag })
}

// matchWildcards gives each receive from any source the oldest send that waits for it,
// and fails those that can get none.
func (g *Group) matchWildcards() {
	for i := 0; i < len(g.wildcards); {
		r, from := g.wildcards[i], AnySource
		switch first := !sharesTag(g.wildcards[:i], r); {
		case r.Peer != AnySource && (first || r.ctx.Err() != nil):
			from = r.Peer
		case first && r.ctx.Err() == nil:
			from = g.oldestSender(r.Tag)
		}
		if from == AnySource {
			i++
			continue
		}
		g.wildcards, r.Peer = slices.Delete(g.wildcards, i, i+1), from
		g.begin(r)
	}
	waiting := len(g.wildcards)
	defer func() {
		if len(g.wildcards) < waiting {
			g.matchWildcards() // Those behind may now be first.
		} else if waiting > 0 {
			g.watchOneSender()
		}
	}()
	g.dropWildcards(func(r *Request) error {
		switch {
		case r.Peer != AnySource:
		case errors.Is(r.ctx.Err(), context.DeadlineExceeded):
			return &TimeoutError{Call: anyReceive, Rank: g.rank, Missing: g.everyone.others()}
		case r.ctx.Err() != nil:
			return fmt.Errorf("muster: %s: %w", anyReceive, contextError(r.ctx))
		case g.Size() == 1:
			return fmt.Errorf("muster: %s: %w", anyReceive, invalidError{errors.New("the group has no other rank")})
		case g.view.changing || g.bereaved():
			return lossError(anyReceive, g.failureOfChange())
		case len(g.goneList) == g.Size()-1:
			return &PeerLostError{Call: anyReceive, Ranks: g.everyone.others(), Reason: g.gone[g.goneList[0]].Error()}
		default:
			for _, rank := range g.goneList {
				if moved, ok := errors.AsType[movedOn](g.gone[rank]); ok {
					return lossError(anyReceive, g.failureFrom(rank, moved.Ending))
				}
			}
		}
		return nil
	})
}

func (g *Group) oldestSender(tag int) int {
	var oldest *call
	for from := range g.Size() {
		stream := transferStream(from, g.rank, tag)
		if c := g.calls.find(callKey{stream, g.streams[stream]}); c != nil && (oldest == nil || c.arrival < oldest.arrival) {
			oldest = c
		}
	}
	if oldest == nil {
		return AnySource
	}
	return senderOf(oldest.stream)
}

// watchOneSender makes sure of hearing when the last possible sender goes. One link is
// enough: if that rank goes, the next is watched. The inquiry is about a call that nobody
// makes, and matters only for the answer of a member that has closed the group.
// Ranks that may have sent into a closed link are all asked, since only they can know.
func (g *Group) watchOneSender() {
	inquiry := &messages.CallReport{Stream: unusedStream, State: messages.CallReport_ABSENT, Inquiry: true}
	for rank := 0; g.watched < 0 && rank < g.Size(); rank++ {
		if g.members[rank].wasGone {
			g.sendReport(rank, inquiry)
		}
	}
	for g.watched < 0 || g.watched < g.Size() && (g.watched == g.rank || g.gone[g.watched] != nil) {
		if g.watched++; g.watched < g.Size() && g.watched != g.rank {
			g.sendReport(g.watched, inquiry)
		}
	}
}

// dropWildcards fails each receive from any source for which there is an error.
func (g *Group) dropWildcards(errorFor func(*Request) error) {
	g.wildcards = slices.DeleteFunc(g.wildcards, func(r *Request) bool {
		err := errorFor(r)
		if err != nil {
			g.answer(r, err)
		}
		return err != nil
	})
}
