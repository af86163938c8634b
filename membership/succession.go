package membership

import (
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/messages"
)

// TickEvery is the interval at which a Succession that is Active needs Tick.
const TickEvery = 500 * time.Millisecond

// Succession is one member's part in agreeing on every view after the first. It is a pure state machine.
//
// Each view is one instance of Paxos among the members of the one before, led by the lowest
// rank that answers. This file has its events, and acceptor.go its answers; leader.go has the leader's side,
// and outsider.go that of one who waits to be let in. Any message may be lost, so each
// question is asked again at every tick, and whoever is behind is simply told the newest view.
type Succession struct {
	self  *messages.Member
	rules Rules

	view *messages.View // the newest known
	rank int            // in that, or -1
	// seat is set while this member is ready for another view.
	seat *messages.Seat
	// toldEvicted lasts until the member has been let in again.
	toldEvicted bool
	// acquaintances are all that gossip knows, in the view or not.
	acquaintances map[string]*messages.Member
	turn          int
	// exits holds the will of each member that has provably exited.
	exits map[string]uint64

	change
	out Effects
}

// change is all that starts afresh with each view.
type change struct {
	changing                 bool
	promised, acceptedBallot uint64
	accepted                 *messages.View
	// highest is the largest ballot heard of.
	highest uint64
	round   *round
	// resting counts ticks until a leader that was outbid may try again.
	resting int
	// missing is what the last leader to speak lacked for a quorum, and awaited is who it knew not to be ready.
	missing, awaited []int32
	candidates       []*messages.Member
	contacts         contacts
}

// NewSuccession starts outside any view.
func NewSuccession(self *messages.Member, rules Rules) *Succession {
	return &Succession{
		self: self, rules: rules, rank: -1, acquaintances: make(map[string]*messages.Member), exits: make(map[string]uint64),
		change: change{contacts: contacts{}},
	}
}

// View returns the newest view known, which may be nil, and need not hold this member.
func (s *Succession) View() *messages.View { return s.view }

// Active reports whether a view is changing, or this member waits for one.
func (s *Succession) Active() bool { return s.changing || s.seat != nil }

// Changing reports whether some member of the view has asked for the next.
func (s *Succession) Changing() bool { return s.changing }

// Evicted reports whether the group is known to have gone on without this member. Its view may
// still hold it, if a will has told of a later one.
func (s *Succession) Evicted() bool { return s.toldEvicted }

// Stuck reports whether waiting for slow members is not enough: there is no quorum, or no group in reach.
// It gives the ranks that a quorum lacks.
func (s *Succession) Stuck() (missing []int32, stuck bool) {
	return s.missing, s.missing != nil || s.rank < 0 && len(s.doorkeepers()) == 0
}

// Awaited returns the ranks that are known not to be ready for the next view.
func (s *Succession) Awaited() []int32 { return s.awaited }

// Candidates returns the newcomers that are known to wait.
func (s *Succession) Candidates() []*messages.Member { return s.candidates }

// Vacancy reports whether a newcomer waits, and would fit.
func (s *Succession) Vacancy() bool {
	if len(s.candidates) == 0 {
		return false
	}
	staying := len(s.view.GetMembers())
	for id := range s.exits {
		if RankOf(s.view, id) >= 0 {
			staying--
		}
	}
	return staying < s.rules.capacity()
}

// Enter takes the first view.
func (s *Succession) Enter(view *messages.View) Effects {
	s.learn(view)
	return s.step()
}

// Want says that this member is done with its view, if it has one, and ready for the next.
func (s *Succession) Want(seat *messages.Seat) Effects {
	if s.seat == nil {
		s.seat = seat
		s.contacts.askAgain()
	}
	if s.rank >= 0 {
		s.begin()
	}
	return s.step()
}

// Withdraw takes Want back, if this member is outside the view. A member has given its word.
func (s *Succession) Withdraw() {
	if s.rank < 0 {
		s.seat = nil
	}
}

// Found takes a member that gossip has found.
func (s *Succession) Found(m *messages.Member) Effects {
	if m.Id != s.self.Id {
		s.acquaintances[m.Id] = m
	}
	return s.step()
}

// Silent takes gossip's suspicion, which only shortens the wait for an answer.
func (s *Succession) Silent(id string) Effects {
	delete(s.acquaintances, id)
	s.candidates = without(s.candidates, id)
	s.contacts.of(id).suspect()
	return s.step()
}

// Broken says that a link has closed, and whether it had ever been connected.
func (s *Succession) Broken(id string, connected bool) Effects {
	s.candidates = without(s.candidates, id)
	s.contacts.of(id).broke(connected)
	s.prove([]int32{int32(RankOf(s.view, id))}) // That is quicker than dialing twice.
	return s.step()
}

// Left takes a clean leave.
func (s *Succession) Left(id string, will uint64) Effects {
	s.exits[id], s.candidates = will, without(s.candidates, id)
	return s.step()
}

func without(members []*messages.Member, id string) []*messages.Member {
	return slices.DeleteFunc(members, func(m *messages.Member) bool { return m.Id == id })
}

// Tick says that TickEvery has passed.
func (s *Succession) Tick() Effects {
	s.contacts.tick()
	s.resting = max(0, s.resting-1)
	if _, stuck := s.Stuck(); stuck && s.Active() {
		s.search()
	}
	return s.step()
}

func (s *Succession) begin() {
	if !s.changing {
		s.changing = true
		s.contacts.giveAnotherChance()
	}
}

// learn takes an agreed view.
func (s *Succession) learn(view *messages.View) {
	if view.Number <= s.view.GetNumber() {
		return
	}
	wasMember := s.rank >= 0
	s.view, s.rank, s.out.View = view, RankOf(view, s.self.Id), view
	s.change = change{contacts: contacts{}}
	maps.DeleteFunc(s.exits, func(id string, _ uint64) bool { return RankOf(view, id) < 0 })
	if s.rank >= 0 {
		s.seat, s.toldEvicted = nil, s.toldEvicted && wasMember
	} else if wasMember && !s.toldEvicted {
		s.seat = nil
		s.tellEvicted()
	}
}

func (s *Succession) tellEvicted() { s.toldEvicted, s.out.Err = true, ErrEvicted }

// step asks what has not been asked since the last tick, and draws any conclusion.
func (s *Succession) step() Effects {
	if s.changing {
		s.followOrLead()
	}
	if s.rank < 0 && s.seat != nil {
		for _, m := range s.doorkeepers() {
			s.ask(m, s.question)
		}
	}
	out := s.out
	s.out = Effects{}
	return out
}

func (s *Succession) followOrLead() {
	for _, m := range s.view.Members[:s.rank] {
		if !s.unreachable(m.Id) {
			s.round = nil
			s.ask(m, s.question)
			return
		}
	}
	s.lead()
}

// checkPassedOver takes the request of a leader with no quorum. The next view, which a will
// names, may hold this member, so its hash must show that it does not, or there must have been another since.
func (s *Succession) checkPassedOver(request *messages.Change) {
	if request.Missing == nil || s.toldEvicted {
		return
	}
	wills := make(map[string]uint64)
	for _, exit := range request.Standing.GetExits() {
		wills[exit.Member] = exit.Will
	}
	if number, allExited := s.lastWilled(wills); number > s.view.Number+1 || number > s.view.Number && allExited {
		s.tellEvicted()
	}
}

// lastWilled numbers the latest view that the wills of this one's members name, and reports whether it held only those who name it.
func (s *Succession) lastWilled(wills map[string]uint64) (number uint32, allExited bool) {
	var latest uint64
	for _, m := range s.view.Members {
		latest = max(latest, wills[m.Id])
	}
	naming := slices.DeleteFunc(slices.Clone(s.view.Members), func(m *messages.Member) bool { return wills[m.Id] != latest })
	return numberIn(latest), WillOf(&messages.View{Number: numberIn(latest), Members: naming}) == latest
}

// superseded reports whether a member that has exited knew of a later view.
func (s *Succession) superseded() bool {
	for _, will := range s.exits {
		if numberIn(will) > s.view.Number {
			return true
		}
	}
	return false
}

func (s *Succession) unreachable(id string) bool {
	return s.exits[id] != 0 || s.contacts[id].unreachable()
}

func (s *Succession) standing(withAccepted bool) *messages.Standing {
	standing := &messages.Standing{Promised: s.promised, AcceptedBallot: s.acceptedBallot, Seat: s.seat, Candidates: slices.Clone(s.candidates)}
	if withAccepted {
		standing.Accepted = s.accepted
	}
	if s.rank < 0 {
		standing.Outsider = s.self
	}
	for _, id := range slices.Sorted(maps.Keys(s.exits)) {
		standing.Exits = append(standing.Exits, &messages.Exit{Member: id, Will: s.exits[id]})
	}
	return standing
}

func (s *Succession) question() *messages.Change {
	return &messages.Change{Standing: s.standing(true)}
}

func (s *Succession) ask(m *messages.Member, question func() *messages.Change) {
	if c := s.contacts.of(m.Id); !c.asked && s.exits[m.Id] == 0 {
		c.asked, c.owesAnswer = true, true
		message := question()
		message.Ask = true
		s.send(m, message)
	}
}

func (s *Succession) send(to *messages.Member, m *messages.Change) {
	m.Lineage, m.View = s.view.GetLineage(), s.view.GetNumber()
	s.out.Sends = append(s.out.Sends, Send{to, &messages.Control{Body: &messages.Control_Change{Change: m}}})
}
