package actors

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/workbench"
	"github.com/muster/muster/messages"
)

// A slot that is lent is used again only once the borrower has said that it is done, has left,
// or has provably exited. One that is merely lost may still be reading. A call that succeeds
// waits for its slots, so that a rank that finishes first can always leave.

type loan struct {
	device   *deviceActor
	slot     *workbench.Slot
	borrower *peer
	// over is called when the slot comes back, or is stranded.
	over func()
	// stranded is set once nothing waits for the slot. If it is still out, its borrower is lost.
	stranded bool
}

func (l *loan) stopWaiting() {
	if !l.stranded {
		l.stranded = true
		l.over()
	}
}

// Messages to the node.
type (
	// repay is for a loan that this member is done with, and repaid for one that its borrower is.
	repay struct {
		lender *peer
		number uint64
	}
	repaid uint64
)

// loanIn decodes a frame's payload. One that is damaged has no size, and so fits no step.
func loanIn(payload []byte) *messages.Loan {
	l := new(messages.Loan)
	if proto.Unmarshal(payload, l) != nil || l.Handle == nil {
		l.Size = 0
	}
	return l
}

func (n *node) lend(l loan) uint64 {
	n.lastLoan++
	if n.loans[n.lastLoan] = &l; l.borrower.announced {
		l.stopWaiting()
	}
	return n.lastLoan
}

func (n *node) takeBack(number uint64) {
	if l := n.loans[number]; l != nil {
		delete(n.loans, number)
		l.stopWaiting()
		l.device.returnSlot(l.slot)
		n.leaveLinks()
	}
}

func (n *node) hasGone(p *peer) bool {
	_, exited := n.Discovery.Exited(p.Member)
	return exited || p.gone != nil
}

// settleLoans follows the loss of a member, or of all if that is nil.
func (n *node) settleLoans(lost *peer) {
	for _, number := range slices.Sorted(maps.Keys(n.loans)) {
		if l := n.loans[number]; lost == nil || l.borrower == lost {
			l.stopWaiting()
		}
	}
	n.reclaimLoans()
	n.leaveLinks()
}

func (n *node) reclaimLoans() {
	for _, number := range slices.Sorted(maps.Keys(n.loans)) {
		if l := n.loans[number]; l.stranded {
			if _, exited := n.Discovery.Exited(l.borrower.Member); exited || l.borrower.left {
				n.takeBack(number)
			}
		}
	}
}

// onEachBench runs f for each device, and then calls then.
func (n *node) onEachBench(f func(*workbench.Bench) error, then func()) {
	left := len(n.devices) + 1
	count := func() {
		if left--; left == 0 {
			then()
		}
	}
	for _, a := range n.devices {
		a.tidy(f, count)
	}
	count()
}

// forgetLender shuts a member's slots, which must come before it frees them.
func (n *node) forgetLender(p *peer, then func()) {
	id := p.Id
	n.onEachBench(func(b *workbench.Bench) error { return b.Forget(id) }, then)
}

// devicesAreQuiet reports whether a member that is leaving has its slots back, and has shut those of others.
func (n *node) devicesAreQuiet() bool {
	if len(n.devices) == 0 {
		return true
	}
	if !n.forgetting {
		n.forgetting = true
		n.onEachBench((*workbench.Bench).ForgetAll, func() {
			n.forgotten = true
			n.leaveLinks()
		})
	}
	for _, l := range n.loans {
		if !l.stranded {
			return false
		}
	}
	return n.forgotten
}
