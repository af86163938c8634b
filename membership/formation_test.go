package membership

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/messages"
)

// form shuffles each member's discoveries with the messages, which stay in order on each link.
func form(seed uint64, size int, members []*messages.Member) (views map[string]*messages.View, errs map[string]error) {
	random := rand.New(rand.NewPCG(seed, 0))
	views, errs = map[string]*messages.View{}, map[string]error{}
	machines := map[string]*Formation{}
	type channel struct {
		from, to string
		events   []func() Effects
	}
	var channels []*channel
	queue := func(from, to string, event func() Effects) {
		i := slices.IndexFunc(channels, func(c *channel) bool { return c.from == from && c.to == to })
		if i < 0 {
			i, channels = len(channels), append(channels, &channel{from: from, to: to})
		}
		channels[i].events = append(channels[i].events, event)
	}
	for _, self := range members {
		machines[self.Id] = NewFormation(self, Rules{Size: size, Exited: func(*messages.Member) (uint64, bool) { return 0, false }})
		for _, m := range members {
			queue("gossip of "+m.Id, self.Id, func() Effects { return machines[self.Id].Found(m) })
		}
	}
	for len(channels) > 0 {
		i := random.IntN(len(channels))
		c := channels[i]
		effects := c.events[0]()
		if c.events = c.events[1:]; len(c.events) == 0 {
			channels = slices.Delete(channels, i, i+1)
		}
		for _, s := range effects.Sends {
			queue(c.to, s.To.Id, func() Effects { return machines[s.To.Id].Receive(c.to, s.Message.GetFormation()) })
		}
		if effects.View != nil {
			views[c.to] = effects.View
		}
		if effects.Err != nil {
			errs[c.to] = effects.Err
		}
	}
	return views, errs
}

func crowd(n int) (members []*messages.Member) {
	for i := range n {
		members = append(members, &messages.Member{Id: fmt.Sprint("m", i), Hostname: fmt.Sprint("host", i%3)})
	}
	return members
}

func ids(v *messages.View) (list string) {
	for _, m := range v.GetMembers() {
		list += m.Id + " "
	}
	return list
}

func TestRanksOfAHostAreAdjacentAndGivenRanksKept(t *testing.T) {
	members := crowd(7)
	members[4].Rank = new(int32(0))
	for seed := range uint64(200) {
		views, errs := form(seed, 7, members)
		for _, m := range members {
			if got := ids(views[m.Id]); got != "m4 m0 m3 m6 m1 m2 m5 " {
				t.Fatalf("seed %d: %s has view %q, error %v", seed, m.Id, got, errs[m.Id])
			}
		}
	}
}

func TestASurplusMemberNeverSplitsAView(t *testing.T) {
	formed := 0
	for seed := range uint64(2000) {
		views, errs := form(seed, 3, crowd(4))
		if len(views)+len(errs) != 4 {
			t.Fatalf("seed %d: some member got neither a view nor an error", seed)
		}
		for id, view := range views {
			formed++
			for _, m := range view.Members {
				if other := views[m.Id]; other != nil && ids(other) != ids(view) {
					t.Fatalf("seed %d: %s has %s, and %s has %s", seed, id, ids(view), m.Id, ids(other))
				}
			}
		}
	}
	if formed == 0 {
		t.Fatal("no view ever formed")
	}
}

func TestADuplicateRankIsAnError(t *testing.T) {
	members := crowd(3)
	members[0].Rank, members[2].Rank = new(int32(1)), new(int32(1))
	views, errs := form(1, 3, members)
	if len(views) != 0 || len(errs) != 3 || !strings.Contains(errs["m1"].Error(), "two members were given rank 1") {
		t.Fatalf("views %v, errors %v", views, errs)
	}
}
