package algorithms

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestTheModelPicksEveryAlgorithmSomewhere(t *testing.T) {
	picked := map[*Algorithm]bool{}
	for _, ranks := range []int{3, 4, 7, 8, 16, 24, 64} {
		for _, topology := range []*Topology{
			Uniform(ranks, ranks, 2, true), Uniform(ranks, ranks, 2, false), Uniform(ranks, ranks, 64, true),
			Uniform(ranks, 1, 8, true), Uniform(ranks, 4, 8, true),
		} {
			planner := NewPlanner(topology, Settings{})
			for _, op := range Operations() {
				for bytes := 1; bytes <= 1<<30; bytes *= 4 {
					for order := range LeftFold + 1 {
						if order == AnyOrder || op.Reduces() {
							plan, _ := planner.Plan(Call{Op: op, Bytes: bytes, Widening: 1, Order: order})
							picked[plan.Algorithm] = true
						}
					}
				}
			}
		}
	}
	for _, a := range table {
		// The ring is kept on the strength of measurements: `muster tune` finds it fastest for some large buffers.
		if !picked[a] && a.Name != "ring" {
			t.Errorf("%v by %s never wins", a.Op, a.Name)
		}
	}
}

func TestCostsAreThoseOfTheLiterature(t *testing.T) {
	const bytes = 7 << 20
	for _, c := range []struct {
		op            Operation
		name          string
		rounds, bytes int
	}{
		{AllReduce, "ring", 12, 12 << 20},
		{AllReduce, "circulant", 4, 12 << 20},
		{AllReduce, "direct", 2, 12 << 20},
		{AllGather, "ring", 6, 6 << 20},
		{AllToAll, "bruck", 2, 9 << 20},
		{Broadcast, "chain", 6, bytes},
	} {
		a, _ := Find(c.op, c.name)
		cost := a.Cost(Uniform(7, 1, 1, false), 1)
		if got := cost.Bytes(Call{Bytes: bytes, Widening: 1}); cost.Rounds != c.rounds || got != c.bytes {
			t.Errorf("%v by %s: %d rounds and %d bytes", c.op, c.name, cost.Rounds, got)
		}
	}
}

func TestForcedThenProfileThenModel(t *testing.T) {
	topology := Uniform(4, 4, 8, true)
	profile := &Profile{ProfileVersion, 4, topology.String(), []Entry{{"All-Reduce", 1 << 20, "RING", 1}, {"allreduce", 64, "star", 1}}}
	planner := NewPlanner(topology, Settings{Profile: profile})
	doubling, _ := Find(AllReduce, "doubling")
	for want, call := range map[string]Call{
		"doubling forced": {Bytes: 1 << 20, Forced: doubling},
		"ring profile":    {Bytes: 3 << 20},
		"star profile":    {Bytes: 0},
		"direct model":    {Bytes: 1 << 20, Order: LeftFold},
		"exchange model":  {Bytes: 1024},
	} {
		call.Op, call.Widening = AllReduce, 1
		if plan, err := planner.Plan(call); err != nil || fmt.Sprint(plan.Algorithm.Name, " ", plan.Source) != want {
			t.Errorf("got %v from the %v, %v; want %s", plan.Algorithm.Name, plan.Source, err, want)
		}
	}
}

// This is a profile of version 1, which every later release must read.
const storedProfile = `{
  "version": 1,
  "ranks": 4,
  "topology": "ranks 0,2 on 8 cores by shm; ranks 1,3 on 8 cores by shm",
  "entries": [{"op": "all-reduce", "bytes": 1024, "algorithm": "star", "time_us": 3.5}]
}`

func TestProfilesAsPeopleSaveThem(t *testing.T) {
	topology := Uniform(4, 1, 8, true)
	topology.Places[2].Host, topology.Places[3].Host = 0, 1
	for _, text := range []string{storedProfile, "\ufeff" + strings.ReplaceAll(storedProfile, "\n", "\r\n") + "\r\n\r\n"} {
		profile, err := ParseProfile([]byte(text))
		if err != nil || profile.Fits(topology) != nil || profile.Entries[0] != (Entry{"all-reduce", 1024, "star", 3.5}) {
			t.Fatalf("got %+v, %v", profile, err)
		}
		for want, other := range map[string]*Topology{"on 4 ranks, and this group has 5": Uniform(5, 1, 8, true), "this group is": Uniform(4, 2, 8, true)} {
			if err := profile.Fits(other); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestMalformedProfilesAreNamed(t *testing.T) {
	for want, change := range map[string][2]string{
		"format version 2":     {`"version": 1`, `"version": 2, "new": 0`},
		"line 3":               {`4,`, `4,,`},
		`unknown field "rnks"`: {`"ranks"`, `"rnks"`},
		`entry 1: there is no operation "reverse"`:   {"all-reduce", "reverse"},
		`entry 1: all-reduce has no algorithm "sun"`: {"star", "sun"},
		"entry 1: bytes is -1":                       {"1024", "-1"},
	} {
		if _, err := ParseProfile([]byte(strings.Replace(storedProfile, change[0], change[1], 1))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestHierarchiesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{"0-2/3": "[[0,1,2],[3]]", " 0, 2 ; 1,3;": "[[0,2],[1,3]]", "3-1": "", "0,,1": "", "0-99999999999": "", "/": ""} {
		h, err := ParseHierarchy(text)
		if got, _ := json.Marshal(h); (err != nil) != (want == "") || err == nil && string(got) != want {
			t.Errorf("%q gives %s, %v", text, got, err)
		}
	}
}

func TestPlannersShareCostsOnlyOnEqualTopologies(t *testing.T) {
	divided := Uniform(8, 4, 2, true)
	divided.Hierarchy = Hierarchy{{0, 2, 4, 6}, {1, 3, 5, 7}}
	topologies := []*Topology{Uniform(8, 4, 2, true), Uniform(8, 2, 2, true), Uniform(8, 4, 4, true), Uniform(8, 4, 2, false), divided}
	for _, topology := range topologies {
		for _, a := range For(AllReduce) {
			plan := &Plan{Algorithm: a, Rails: 1, Channels: 1}
			cost := NewPlanner(topology, Settings{}).Cost(plan)
			if !reflect.DeepEqual(cost, a.Cost(topology, 1)) {
				t.Errorf("%s on %v has the cost of another topology", a.Name, topology)
			}
		}
	}
}
