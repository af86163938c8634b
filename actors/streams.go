package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/algorithms"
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

	anyReceive = "receive from any source"
)

func transferStream(from, to, tag int) uint64 {
	return transferStreams | uint64(from)<<(tagBits+rankBits) | uint64(to)<<tagBits | uint64(tag)
}

func senderOf(stream uint64) int { return int(uint16(stream >> (tagBits + rankBits))) }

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
		g.sequence++
		return s, callKey{0, g.sequence - 1}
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
		return key.sequence < g.sequence
	}
	return key.sequence < g.streams[key.stream]
}

// matchWildcards gives each receive from any source the oldest send that waits for it,
// and fails those that can get none.
func (g *Group) matchWildcards() {
	for i := 0; i < len(g.wildcards); {
		r := g.wildcards[i]
		c := g.oldestSend(r.Tag)
		if c == nil || r.ctx.Err() != nil {
			i++
			continue
		}
		g.wildcards = slices.Delete(g.wildcards, i, i+1)
		r.Peer = senderOf(c.stream)
		g.begin(r)
	}
	g.dropWildcards(func(r *Request) error {
		switch {
		case errors.Is(r.ctx.Err(), context.DeadlineExceeded):
			return &TimeoutError{Call: anyReceive, Rank: g.rank, Missing: g.everyone.others()}
		case r.ctx.Err() != nil:
			return fmt.Errorf("muster: %s: %w", anyReceive, contextError(r.ctx))
		case g.Size() == 1:
			return fmt.Errorf("muster: %s: %w", anyReceive, invalidError{errors.New("the group has no other rank")})
		case len(g.goneList) == g.Size()-1:
			return &PeerLostError{Call: anyReceive, Ranks: g.everyone.others(), Reason: g.gone[g.goneList[0]].Error()}
		}
		return nil
	})
}

func (g *Group) oldestSend(tag int) (oldest *call) {
	for c := range g.calls.all() {
		from := senderOf(c.stream)
		isNext := c.stream == transferStream(from, g.rank, tag) && c.sequence == g.streams[c.stream] && from < g.Size()
		if isNext && (oldest == nil || c.arrival < oldest.arrival) {
			oldest = c
		}
	}
	return oldest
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
