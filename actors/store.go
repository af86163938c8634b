package actors

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/kv"
	"github.com/muster/muster/messages"
)

// ErrStoreLost is the error of a request to a store whose contents are gone.
var ErrStoreLost = errors.New("muster: the store is lost: the member that held it died")

const bereavedPatience = time.Second

// store is a member's part in the view's key-value store. Rank 0 holds the contents at
// first. A holder that leaves hands them to the next rank that is staying, and waits
// until that one has them.
//
// Each member asks the lowest rank that it knows of, and moves up when that rank leaves
// or says so. A rank that is asked early keeps the request until the contents arrive. If
// all ranks below it are gone and none has handed over, the store is lost, and it says so.
// A request is sent again only when it cannot have been carried out.
type store struct {
	node    *node
	view    *view
	pid     *actor.PID
	rank    int
	members []*peer

	asked   int // the rank that this member's requests go to
	pending map[uint64]*storeCall
	lastID  uint64

	table, incoming *kv.Table
	kept            []storeFrom

	heir            int // while handing over
	closing, closed bool
}

// Messages to the store, besides *storeCall.
type (
	storeFrom struct {
		peer *peer
		*messages.StoreTraffic
	}
	withdraw   struct{ *storeCall }
	overdue    struct{ *storeCall }
	closeStore struct{}
)

type storeCall struct {
	errand
	ctx     context.Context
	asked   int
	request *messages.StoreRequest
	reply   *messages.StoreReply
}

// Store carries out one request on the view's store. Any goroutine may call it.
func (g *Group) Store(ctx context.Context, request *messages.StoreRequest) (*messages.StoreReply, error) {
	if err := kv.Validate(request); err != nil {
		return nil, fmt.Errorf("muster: store: %w", invalidError{err})
	}
	n := g.node
	c := &storeCall{errand: errand{node: n}, ctx: ctx, request: request}
	c.cancel = func() { n.send(g.view.store.pid, withdraw{c}) }
	c.begin = func() {
		if g.closing || n.leaving != nil || g.view.ending != nil {
			c.finish(g.refusal("store"))
		} else {
			n.send(g.view.store.pid, c)
		}
	}
	err := c.run(ctx)
	return c.reply, err
}

func newStore(v *view, rank int, members []*peer) *store {
	n := v.node
	s := &store{node: n, view: v, rank: rank, members: members, pending: make(map[uint64]*storeCall)}
	if rank == 0 {
		s.table = new(kv.Table)
	}
	s.asked = s.nextRank(-1)
	s.pid = n.ctx.SpawnPrefix(n.props(s), "store")
	return s
}

func (s *store) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *storeCall:
		s.call(m)
	case withdraw:
		s.giveUp(m.storeCall, fmt.Errorf("muster: store: waiting on rank %d: %w", m.asked, contextError(m.ctx)))
	case overdue:
		s.giveUp(m.storeCall, lossError("store", s.view.whole.failureOfChange()))
	case storeFrom:
		s.traffic(m)
	case memberGone:
		s.memberGone(slices.Index(s.members, m.peer))
	case viewChanging:
		s.failWaits()
		for _, id := range slices.Sorted(maps.Keys(s.pending)) {
			s.limit(s.pending[id])
		}
	case endGroup:
		s.failPending(s.view.whole.refusal("store"))
	case closeStore:
		s.close()
	case abandonCalls:
		s.done()
	case faulted:
		s.failPending(fmt.Errorf("muster: store: %w", m.cause))
	}
}

// nextRank returns the lowest rank above one that has not gone, or the size if there is none.
func (s *store) nextRank(above int) int {
	rank := above + 1
	for rank < len(s.members) && s.members[rank].announced {
		rank++
	}
	return rank
}

func (s *store) send(rank int, traffic *messages.StoreTraffic) {
	if traffic.View = s.view.Number; rank == s.rank {
		s.node.send(s.pid, storeFrom{s.members[rank], proto.CloneOf(traffic)})
	} else {
		s.node.sendToStore(s.members[rank], traffic)
	}
}

func (n *node) sendToStore(to *peer, traffic *messages.StoreTraffic) {
	n.sendControl(to, &messages.Control{Body: &messages.Control_Store{Store: traffic}})
}

func (s *store) ask(rank int, request *messages.StoreRequest) {
	s.send(rank, &messages.StoreTraffic{Body: &messages.StoreTraffic_Request{Request: request}})
}

func (s *store) call(c *storeCall) {
	switch {
	case s.closing:
		c.finish(ErrClosed)
	case c.ctx.Err() != nil:
		c.finish(fmt.Errorf("muster: store: %w", contextError(c.ctx)))
	default:
		s.lastID++
		c.request.Id, c.asked, s.pending[s.lastID] = s.lastID, s.asked, c
		s.ask(c.asked, c.request)
		s.limit(c)
	}
}

// limit bounds a request once this member has lost another. If that was the holder, the
// next rank may still see it alive, and would keep the request for a handover that never comes.
func (s *store) limit(c *storeCall) {
	if s.view.bereaved {
		s.node.Clock.After(bereavedPatience, func() {
			if s.pending[c.request.Id] == c {
				s.node.send(s.pid, overdue{c})
			}
		})
	}
}

func (s *store) giveUp(c *storeCall, err error) {
	if id := c.request.Id; s.pending[id] == c {
		delete(s.pending, id)
		s.ask(c.asked, &messages.StoreRequest{Id: id, Verb: messages.StoreRequest_CANCEL})
		c.finish(err)
	}
}

func (s *store) traffic(m storeFrom) {
	from := slices.Index(s.members, m.peer)
	if from < 0 {
		return
	}
	switch body := m.Body.(type) {
	case *messages.StoreTraffic_Request:
		s.serve(from, m)
	case *messages.StoreTraffic_Reply:
		s.replied(from, body.Reply)
	case *messages.StoreTraffic_Handover:
		s.inherit(from, body.Handover)
	case *messages.StoreTraffic_Taken:
		if body.Taken {
			s.done()
		} else if from == s.heir {
			s.handOver()
		}
	}
}

func (s *store) replied(from int, reply *messages.StoreReply) {
	c := s.pending[reply.Id]
	if c == nil {
		return
	}
	if reply.Moved {
		// Only this request is known not to have been carried out. The others get answers of their own.
		s.asked = max(s.asked, s.nextRank(from))
		c.asked = s.asked
		s.ask(c.asked, c.request)
		return
	}
	delete(s.pending, reply.Id)
	switch c.reply = reply; {
	case reply.Lost:
		c.finish(s.lostError(from))
	case reply.Failure != nil:
		if reply.Failure.Ranks == nil {
			reply.Failure.Ranks = []int32{int32(from)}
		}
		s.view.whole.noteLoss(reply.Failure)
		c.finish(lossError("store", reply.Failure))
	case reply.Refusal != "":
		c.finish(fmt.Errorf("muster: store: %w", invalidError{errors.New(reply.Refusal)}))
	default:
		c.finish(nil)
	}
}

// lostError is also a PeerLostError, so that one check serves for the death of any member. The rank
// that was asked has died itself, or has found that all below it are gone.
func (s *store) lostError(asked int) error {
	lost := &PeerLostError{Call: "store", Reason: "its contents went too"}
	for rank, p := range s.members[:asked+1] {
		if !p.left && (rank < asked || p.announced) {
			lost.Ranks = append(lost.Ranks, rank)
		}
	}
	if lost.Ranks == nil { // The holder left, and its handover did not get through.
		lost.Ranks = []int{max(0, asked-1)}
	}
	return storeLostError{lost}
}

type storeLostError struct{ *PeerLostError }

func (e storeLostError) Error() string {
	return fmt.Sprintf("%v (%s)", ErrStoreLost, rankList(e.Ranks))
}
func (e storeLostError) Unwrap() []error { return []error{ErrStoreLost, e.PeerLostError} }

func (s *store) memberGone(rank int) {
	if rank < 0 || s.closed {
		return
	}
	if s.table != nil {
		s.table.Forget(rank)
	}
	if s.closing && rank == s.heir {
		s.handOver()
	}
	s.asked = s.nextRank(s.asked - 1)
	gone := s.members[rank]
	for _, id := range slices.Sorted(maps.Keys(s.pending)) {
		switch c := s.pending[id]; {
		case c.asked != rank:
		case gone.reached && !errors.Is(gone.gone, errLeft):
			s.replied(rank, &messages.StoreReply{Id: id, Lost: true})
		default:
			s.replied(rank, &messages.StoreReply{Id: id, Moved: true})
		}
	}
	s.serveKept()
}

func (s *store) failPending(err error) {
	for _, id := range slices.Sorted(maps.Keys(s.pending)) {
		s.pending[id].finish(err)
	}
	clear(s.pending)
}
