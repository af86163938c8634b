package membership

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/messages"
)

// court runs Successions with no regard for time: messages are lost, doubled and overtaken, and anyone is suspected.
type court struct {
	t       *testing.T
	seed    uint64
	random  *rand.Rand
	members []*messages.Member
	states  map[string]*Succession
	exited  map[string]bool
	mail    []letter
	views   map[uint32]*messages.View
}

type letter struct {
	from, to string
	change   *messages.Change
}

func newCourt(t *testing.T, seed uint64) *court {
	c := &court{
		t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)),
		states: map[string]*Succession{}, exited: map[string]bool{}, views: map[uint32]*messages.View{},
	}
	size := 2 + c.random.IntN(4)
	c.members = crowd(size + 2)
	rules := Rules{Size: size, MaxSize: size, Exited: func(m *messages.Member) (uint64, bool) {
		if !c.exited[m.Id] {
			return 0, false
		}
		return WillOf(c.states[m.Id].View()), true
	}}
	for _, m := range c.members {
		c.states[m.Id] = NewSuccession(m, rules)
		for _, other := range c.members {
			c.states[m.Id].Found(other)
		}
		c.apply(m.Id, c.states[m.Id].Enter(&messages.View{Number: 1, Lineage: 1, Members: c.members[:size]}))
	}
	return c
}

func (c *court) apply(id string, effects Effects) {
	if v := effects.View; v != nil {
		if other := c.views[v.Number]; other != nil && !proto.Equal(other, v) {
			c.t.Fatalf("seed %d: view %d is both %s and %s", c.seed, v.Number, ids(other), ids(v))
		}
		c.views[v.Number] = v
	}
	for _, s := range effects.Sends {
		c.mail = append(c.mail, letter{id, s.To.Id, proto.CloneOf(s.Message.GetChange())})
	}
}

func (c *court) deliver(l letter) {
	if !c.exited[l.to] {
		c.apply(l.to, c.states[l.to].Receive(l.from, l.change))
	} else if !c.exited[l.from] {
		c.apply(l.from, c.states[l.from].Broken(l.to, false))
	}
}

func (c *court) anyone() string { return c.members[c.random.IntN(len(c.members))].Id }

func (c *court) disturb() {
	id, draw := c.anyone(), c.random.IntN(200)
	s := c.states[id]
	switch {
	case draw < 150 && len(c.mail) > 0:
		i := c.random.IntN(len(c.mail))
		l := c.mail[i]
		if draw > 5 {
			c.mail = slices.Delete(c.mail, i, i+1)
		}
		if draw < 140 {
			c.deliver(l)
		}
	case c.exited[id]:
	case draw < 170:
		c.apply(id, s.Want(&messages.Seat{}))
	case draw < 182:
		c.apply(id, s.Tick())
	case draw < 198:
		other := c.anyone()
		c.apply(id, s.Broken(other, false))
		c.apply(id, s.Broken(other, false))
	default:
		c.exited[id] = true
	}
}

func (c *court) newest() *messages.View { return c.views[uint32(len(c.views))] }

// calm has everyone want a view, and delivers all.
func (c *court) calm() {
	for _, m := range c.members {
		if s := c.states[m.Id]; !c.exited[m.Id] {
			c.apply(m.Id, s.Want(&messages.Seat{}))
			c.apply(m.Id, s.Tick())
		}
	}
	for ; len(c.mail) > 0; c.mail = c.mail[1:] {
		c.deliver(c.mail[0])
	}
}

func TestNoViewForksAndOneFollowsTheCalm(t *testing.T) {
	byWills := 0
	for seed := range uint64(1000) {
		c := newCourt(t, seed)
		for range 400 {
			c.disturb()
		}
		last := c.newest()
		var alive []string
		known := false
		for _, m := range c.members {
			if !c.exited[m.Id] && RankOf(last, m.Id) >= 0 {
				alive = append(alive, m.Id)
			}
			known = known || !c.exited[m.Id] && c.states[m.Id].View().Number == last.Number
		}
		for range 10 {
			c.calm()
		}
		// Every exit has its will here, so one survivor is enough, if the view has not died with those who knew it.
		if len(alive) > 0 && known && c.newest() == last {
			t.Fatalf("seed %d: %v are stuck in view %d of %s", seed, alive, last.Number, ids(last))
		}
		if known && len(alive) > 0 && 2*len(alive) < len(last.Members) {
			byWills++
		}
	}
	if byWills < 20 {
		t.Fatalf("only %d seeds left a minority", byWills)
	}
}

func TestTheVerdictOfAView(t *testing.T) {
	const survivor, newcomer = 1, 2
	seat := func(since uint32, steps uint64, hasState, prepared bool) *messages.Seat {
		return &messages.Seat{Since: since, Progress: &messages.Progress{Steps: steps, HasState: hasState, Prepared: prepared}}
	}
	prepared, working := seat(survivor, 7, true, true), seat(survivor, 7, true, false)
	for name, c := range map[string]struct {
		seats []*messages.Seat
		want  string
	}{
		"all did the work":             {[]*messages.Seat{prepared, prepared}, "{8 0 []}"},
		"one did not":                  {[]*messages.Seat{prepared, working}, "{7 0 []}"},
		"one has committed":            {[]*messages.Seat{prepared, seat(survivor, 8, true, false)}, "{8 0 []}"},
		"one was still being copied":   {[]*messages.Seat{seat(survivor, 7, false, false), prepared}, "{7 1 [0]}"},
		"a newcomer has no say":        {[]*messages.Seat{{Since: newcomer}, prepared}, "{8 1 [0]}"},
		"one comes back prepared":      {[]*messages.Seat{seat(newcomer, 7, true, true), prepared}, "{8 1 [0]}"},
		"only one who is back has it":  {[]*messages.Seat{seat(survivor, 7, false, false), seat(newcomer, 7, true, false)}, "{7 1 [0]}"},
		"only an older state is left":  {[]*messages.Seat{seat(survivor, 7, false, false), seat(newcomer, 6, true, true)}, "{7 -1 [0 1]}"},
		"nothing is committed to lose": {[]*messages.Seat{{Since: survivor}, {Since: survivor}}, "{0 0 [1]}"},
	} {
		if got := fmt.Sprint(VerdictOf(&messages.View{Number: 2, Members: crowd(2), Seats: c.seats})); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
