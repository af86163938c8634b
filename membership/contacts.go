package membership

const (
	// patience is how many ticks a member has to answer, and lastChance how many if gossip has found it silent.
	patience, lastChance = 12, 2
	// Two dials that fail use all patience up. One may be a reset that hit the handshake.
	failedDial = patience / 2
)

// contacts decides who does not answer. It bears on progress alone, never on safety.
type contacts map[string]*contact

type contact struct {
	doubt int
	// asked is cleared when the question should be put again.
	asked, owesAnswer bool
	// outside is set for one that has said that it is in no view.
	outside bool
}

func (all contacts) of(id string) *contact {
	if all[id] == nil {
		all[id] = new(contact)
	}
	return all[id]
}

func (all contacts) tick() {
	for _, c := range all {
		if c.asked = false; c.owesAnswer {
			c.doubt++
		}
	}
}

// askAgain spares those that do not answer, which the next tick asks.
func (all contacts) askAgain() {
	for _, c := range all {
		c.asked = c.asked && c.unreachable()
	}
}

// giveAnotherChance keeps old trouble from evicting anyone unasked.
func (all contacts) giveAnotherChance() {
	for _, c := range all {
		c.doubt, c.asked = min(c.doubt, patience-lastChance), false
	}
}

func (c *contact) unreachable() bool { return c != nil && c.doubt >= patience }

func (c *contact) heard() { c.doubt, c.owesAnswer = 0, false }

func (c *contact) suspect() { c.doubt = max(c.doubt, patience-lastChance) }

func (c *contact) broke(connected bool) {
	if c.doubt++; !connected {
		c.doubt += failedDial
	}
	c.asked = c.asked && c.unreachable()
}
