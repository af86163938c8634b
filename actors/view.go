package actors

import (
	"errors"
	"slices"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/membership"
	"github.com/muster/muster/messages"
)

// view is this member's stay in one agreed view, which all its groups share.
type view struct {
	*messages.View
	node  *node
	whole *Group
	store *store

	// lost has the ids of the members that are known to be lost, and reason is that of the first.
	lost   []string
	reason string
	// bereaved is set once a member has died, and troubled once Next is due for any loss.
	bereaved, troubled bool
	// changing is set once any member has asked for the next view. mover is the first that was heard to.
	changing bool
	mover    string
	// ending is set once this member takes no further part.
	ending *messages.Ending
}

// viewChanging tells the groups and the store that what they wait for may never come.
type viewChanging struct{}

// movedOn is why a rank that has ended its part in a view is gone.
type movedOn struct{ *messages.Ending }

const wentOn = "went on to the next view"

func (movedOn) Error() string { return wentOn }

func whyClosed(ending *messages.Ending) error {
	if ending == nil {
		return errLeft
	}
	return movedOn{ending}
}

// learn takes an agreed view, and enters it if it holds this member.
func (n *node) learn(agreed *messages.View) (entered bool) {
	n.Discovery.Settle(agreed)
	n.newest, n.will = agreed.Number, membership.WillOf(agreed)
	rank := membership.RankOf(agreed, n.Self.Id)
	if entered = rank >= 0 && n.leaving == nil; entered {
		n.enter(agreed, rank)
	} else if n.world == nil {
		n.Log.Info("found the group, and waiting to be let in", "size", len(agreed.Members), "view", agreed.Number)
	}
	n.releaseUpTo(agreed.Number)
	n.dropStrangers()
	return entered
}

func (n *node) enter(agreed *messages.View, rank int) {
	members := make([]*peer, len(agreed.Members))
	onHost, inProcess := 0, 0
	for i, m := range agreed.Members {
		members[i] = n.peer(m)
		agreed.Members[i] = members[i].Member // One copy serves every view.
		if m.Host == n.Self.Host {
			onHost++
		}
		if m.Process == n.Self.Process {
			inProcess++
		}
	}
	n.Network.ShareCores(onHost, inProcess)
	if n.world == nil {
		n.status = newStatus(n)
		if slices.ContainsFunc(members, func(m *peer) bool { return m.Hostname == n.Self.Hostname && m.Host != n.Self.Host }) {
			n.Log.Info("some members have this host's name but another network namespace; using TCP with them, not shared memory")
		}
	} else {
		n.status.concludeAll()
		n.ctx.Poison(n.store.pid)
	}
	n.reclaimLoans()
	n.startAfresh(members)
	v := &view{View: agreed, node: n}
	v.store = newStore(v, rank, members)
	v.whole = newGroup(v, n.Job, rank, members, topologyOf(members, n.hierarchyOf(agreed)), func(int) uint32 { return agreed.Number })
	n.world, n.store = v.whole, v.store
	n.open(v.whole)
	for _, p := range members {
		if p.announced {
			n.send(v.store.pid, memberGone{p})
		}
	}
	n.Log.Info("joined the group", "rank", rank, "size", len(members), "view", agreed.Number, "address", n.Self.Address)
}

// hierarchyOf gives each member the group that was configured for its slot.
func (n *node) hierarchyOf(agreed *messages.View) algorithms.Hierarchy {
	if n.Hierarchy == nil {
		return nil
	}
	slots := make([]int, len(agreed.Members))
	for rank := range slots {
		slots[rank] = int(membership.SeatOf(agreed, rank).Slot) % n.Size
	}
	first := algorithms.Topology{Places: make([]algorithms.Place, n.Size), Hierarchy: n.Hierarchy}
	return first.Of(slots).Hierarchy
}

// mourn takes a member that is gone, unless it has left cleanly. One that never spoke to
// this member may have done that, with gossip yet to say so.
func (v *view) mourn(p *peer) {
	unlessLeft := func() {
		if p.left || v.ending != nil || !slices.Contains(v.whole.members, p) {
			return
		}
		v.blame(p.Id, troubleOf(p))
		v.bereaved = true
		v.tellAll(viewChanging{})
	}
	if p.reached {
		unlessLeft()
	} else {
		v.node.Clock.After(lastFrames, unlessLeft)
	}
}

func (v *view) blame(id, reason string) {
	if v.lost == nil {
		v.reason = reason
	}
	if !slices.Contains(v.lost, id) {
		v.lost = append(v.lost, id)
	}
	v.trouble()
}

func (v *view) trouble() {
	if !v.troubled {
		v.troubled = true
		v.node.send(v.node.membership, review{})
	}
}

// noteLoss keeps the ranks that a call has lost, so that those who then wait on this one hear their names.
func (g *Group) noteLoss(f *messages.Failure) {
	if f.Cause != messages.Failure_PEER_LOST || g.view.ending != nil {
		return
	}
	g.view.trouble()
	for _, rank := range f.Ranks {
		if !f.MovedOn && rank >= 0 && int(rank) < g.Size() {
			g.view.blame(g.members[rank].Id, f.Reason)
		}
	}
}

// change notes that a member has asked for the next view.
func (v *view) change(mover string) {
	if !v.changing {
		v.changing, v.mover = true, mover
		v.tellAll(viewChanging{})
	}
}

// end takes this member out of the view: each group fails its calls, and tells its peers.
func (v *view) end(ending *messages.Ending) {
	if n := v.node; v.ending == nil {
		v.ending, n.ending, n.endedID = ending, ending, n.lastID
		v.change(n.Self.Id)
		v.tellAll(endGroup{})
	}
}

// evict replaces any earlier reason for the end: the members that seemed lost had only hung up on this one.
func (v *view) evict() {
	ending := &messages.Ending{Lost: []string{v.node.Self.Id}, Reason: membership.ErrEvicted.Error()}
	v.end(ending)
	v.ending = ending
}

func (v *view) losses() *messages.Ending {
	return &messages.Ending{Lost: slices.Clone(v.lost), Reason: v.reason}
}

func (v *view) tellAll(message any) {
	v.node.send(v.store.pid, message)
	for _, g := range v.node.groupList {
		g.tell(message)
	}
}

// end does not wait for calls, as Close does, since two ranks could each wait for a call that the other will never make.
func (g *Group) end() {
	g.closing = true
	failure := g.failureFrom(g.rank, g.view.ending)
	g.dropWildcards(func(*Request) error { return lossError(anyReceive, failure) })
	for c := range g.calls.all() {
		if c.request != nil && c.failure == nil {
			c.failure = failure
			g.unwind(c)
		}
	}
	g.closeIfDrained()
}

// refusal is the error of a call on a group that takes no more.
func (g *Group) refusal(call string) error {
	if g.view.ending == nil || g.closer != nil || g.node.leaving != nil {
		return ErrClosed
	}
	return lossError(call, g.failureFrom(g.rank, g.view.ending))
}

// bereaved reports whether a rank of this group has died or lost its link, and with it whatever it had sent.
func (g *Group) bereaved() bool {
	return g.view.bereaved && slices.ContainsFunc(g.view.lost, func(id string) bool { return g.rankOf(id) >= 0 })
}

// failureOfChange is for a wait that names no rank.
func (g *Group) failureOfChange() *messages.Failure {
	return g.failureFrom(max(0, g.rankOf(g.view.mover)), g.view.losses())
}

// failureFrom blames the ranks that one has lost, and that rank itself only if it has lost none of this group.
func (g *Group) failureFrom(rank int, ending *messages.Ending) *messages.Failure {
	f := &messages.Failure{Cause: messages.Failure_PEER_LOST, Origin: int32(g.rank), Reason: ending.Reason}
	lostThisOne := false
	for _, id := range ending.Lost {
		if lost := g.rankOf(id); lost == g.rank && rank != g.rank {
			lostThisOne = true
		} else if lost >= 0 {
			f.Ranks = append(f.Ranks, int32(lost))
		}
	}
	switch slices.Sort(f.Ranks); {
	case f.Ranks != nil:
	case lostThisOne:
		f.Ranks, f.Reason = []int32{int32(rank)}, "it lost its link to this rank"
	case ending.Lost != nil:
		f.Ranks, f.MovedOn, f.Reason = []int32{int32(rank)}, true, wentOn+", having lost a member outside this group"
	default:
		f.Ranks, f.MovedOn, f.Reason = []int32{int32(rank)}, true, wentOn
	}
	return f
}

func (g *Group) rankOf(id string) int {
	return slices.IndexFunc(g.members, func(p *peer) bool { return p.Id == id })
}

func isLoss(err error) bool {
	_, lost := errors.AsType[*PeerLostError](err)
	return lost
}
