package actors

import (
	"github.com/muster/muster/internal/kv"
	"github.com/muster/muster/messages"
)

// This is the side of the store that holds, inherits and hands over the contents.

func (s *store) serve(from int, m storeFrom) {
	request := m.GetRequest()
	switch lowest := s.nextRank(-1); {
	case s.closing:
		s.answer(kv.Reply{To: from, Message: &messages.StoreReply{Id: request.Id, Moved: true}})
	case s.table != nil:
		s.answer(s.table.Apply(from, request)...)
		s.failWaits()
	case lowest == s.rank:
		s.answer(kv.Reply{To: from, Message: &messages.StoreReply{Id: request.Id, Lost: true}})
	default:
		s.kept = append(s.kept, m)
		s.node.linkTo(s.members[lowest], 0) // So that its death is noticed at once.
	}
}

// failWaits ends every wait, in a view where the member that would have set the key may never do so.
func (s *store) failWaits() {
	if s.table == nil || !s.view.changing && !s.view.bereaved {
		return
	}
	for _, r := range s.table.Evict() {
		s.answer(kv.Reply{To: r.To, Message: &messages.StoreReply{Id: r.Message.Id, Failure: s.view.whole.failureOfChange()}})
	}
}

// answerForOldStore keeps a member that is still in an earlier view from waiting.
func (n *node) answerForOldStore(m storeFrom) {
	answer := &messages.StoreTraffic{View: m.View}
	switch {
	case m.GetRequest() != nil:
		failure := &messages.Failure{Cause: messages.Failure_PEER_LOST, MovedOn: true, Reason: wentOn} // The asker knows the rank.
		answer.Body = &messages.StoreTraffic_Reply{Reply: &messages.StoreReply{Id: m.GetRequest().Id, Failure: failure}}
	case m.GetHandover().GetLast():
		answer.Body = &messages.StoreTraffic_Taken{Taken: true}
	default:
		return
	}
	n.sendToStore(m.peer, answer)
}

func (s *store) answer(replies ...kv.Reply) {
	for _, r := range replies {
		s.send(r.To, &messages.StoreTraffic{Body: &messages.StoreTraffic_Reply{Reply: r.Message}})
	}
}

func (s *store) serveKept() {
	kept := s.kept
	s.kept = nil
	for _, m := range kept {
		s.traffic(m)
	}
}

func (s *store) inherit(from int, part *messages.StoreHandover) {
	if s.incoming == nil {
		s.incoming = new(kv.Table)
	}
	if s.incoming.Take(part); !part.Last {
		return
	}
	if !s.closing {
		s.table = s.incoming
	}
	s.incoming = nil
	s.send(from, &messages.StoreTraffic{Body: &messages.StoreTraffic_Taken{Taken: !s.closing}})
	s.serveKept()
}

func (s *store) close() {
	s.closing, s.heir = true, s.rank
	s.failPending(ErrClosed)
	s.serveKept()
	if s.table == nil || s.view.ending != nil {
		s.done()
		return
	}
	s.answer(s.table.Evict()...)
	s.handOver()
}

// handOver tries the next rank. Even an empty store is handed over, since no handover means that it is lost.
func (s *store) handOver() {
	if s.heir = s.nextRank(s.heir); s.closed || s.heir >= len(s.members) {
		s.done()
		return
	}
	for _, part := range s.table.Handover() {
		s.send(s.heir, &messages.StoreTraffic{Body: &messages.StoreTraffic_Handover{Handover: part}})
	}
}

func (s *store) done() {
	if !s.closed {
		s.closed, s.table = true, nil
		s.node.tell(storeClosed{})
	}
}
