package algorithms

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// scattered puts ranks on up to three hosts, unequal and interleaved.
func scattered(size int) *Topology {
	t := Uniform(size, size, 4, true)
	for rank := range t.Places {
		t.Places[rank].Host = uint64(rank * rank % 5)
	}
	return t
}

func prove(t *testing.T, a *Algorithm, topology *Topology, root int) {
	t.Helper()
	if err := Check(a.Op, a.Order, root, a.Schedules(topology, root)); err != nil {
		t.Fatalf("%d ranks, root %d: %v", len(topology.Places), root, err)
	}
}

func eachAlgorithm(t *testing.T, test func(*testing.T, *Algorithm)) {
	for _, a := range table {
		t.Run(fmt.Sprintf("%v/%s", a.Op, a.Name), func(t *testing.T) { test(t, a) })
	}
}

func TestEveryAlgorithmIsProvedForSmallGroups(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, a *Algorithm) {
		for size := 1; size <= 33; size++ {
			for root := 0; root == 0 || a.Op.Rooted() && root < size; root++ {
				prove(t, a, scattered(size), root)
				if a.hierarchical {
					prove(t, a, Uniform(size, 4, 4, true), root)
					prove(t, a, Uniform(size, 1, 4, true), root)
				}
			}
		}
	})
}

func proveSample(t *testing.T, size int) {
	eachAlgorithm(t, func(t *testing.T, a *Algorithm) {
		root := 0
		if a.Op.Rooted() {
			root = size * 5 / 7
		}
		prove(t, a, scattered(size), root)
	})
}

func TestEveryAlgorithmIsProvedFor64And100Ranks(t *testing.T) {
	proveSample(t, 64)
	proveSample(t, 100)
}

func TestHugeEveryAlgorithmIsProvedFor1024Ranks(t *testing.T) {
	if os.Getenv("MUSTER_TEST_HUGE") != "1" {
		t.Skip("needs gigabytes; set MUSTER_TEST_HUGE=1")
	}
	proveSample(t, 1024)
}

func TestOneRanksScheduleIsItsPartOfAll(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, a *Algorithm) {
		topology := scattered(7)
		for rank, want := range a.Schedules(topology, 0) {
			if got := a.Schedule(topology, 0, rank); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("rank %d:\n%v\n%v", rank, got, want)
			}
		}
	})
}

func first(s *Schedule, kind Kind) *Step {
	return &s.Steps[slices.IndexFunc(s.Steps, func(step Step) bool { return step.Kind == kind })]
}

func TestBrokenSchedulesAreRejected(t *testing.T) {
	for _, c := range []struct {
		name, algorithm string
		order           Order
		spoil           func(s []*Schedule)
		want            string
	}{
		{"a contribution twice", "direct", AnyOrder, func(s []*Schedule) {
			fold := first(s[1], Fold)
			fold.Operands[0] = fold.Operands[1]
		}, "holds contributions of ranks [1 1 2 3]"},
		{"a contribution dropped", "direct", AnyOrder, func(s []*Schedule) {
			fold := first(s[1], Fold)
			fold.Operands, fold.Ranks = fold.Operands[1:], 3
		}, "holds contributions of ranks [1 2 3]"},
		{"a wrong divisor", "direct", AnyOrder, func(s []*Schedule) { first(s[1], Fold).Ranks = 3 }, "counts 3 contributions"},
		{"another order on one rank", "exchange", AnyOrder, func(s []*Schedule) {
			slices.Reverse(first(s[2], Fold).Operands)
		}, "bracketed differently"},
		{"a ring passed off as ordered", "ring", RankOrder, func([]*Schedule) {}, "out of rank order"},
		{"a tree passed off as a left fold", "doubling", LeftFold, func([]*Schedule) {}, "not a left fold"},
		{"a cycle", "doubling", AnyOrder, func(s []*Schedule) {
			for _, rank := range s[:2] {
				rank.order(rank.Peers[0].Receives[0], rank.Peers[0].Sends[0])
			}
		}, "deadlock"},
		{"a send with no receive", "ring", AnyOrder, func(s []*Schedule) {
			s[0].addTransfer(2, Step{Kind: Send, Operands: []Ref{^Ref(0)}})
		}, "unpaired"},
		{"a wrong block", "direct", AnyOrder, func(s []*Schedule) { first(s[0], Send).Block = 0 }, "different lengths"},
		{"a missing wait", "direct", AnyOrder, func(s []*Schedule) {
			first(s[0], Fold).Waits--
			first(s[0], Receive).Next = nil
		}, "does not wait"},
		{"no guard in place", "exchange", AnyOrder, func(s []*Schedule) { first(s[0], Send).Overwriter = nil }, "may overwrite"},
		{"a block left out", "direct", AnyOrder, func(s []*Schedule) { first(s[3], Copy).Writes = false }, "unwritten"},
		{"rounding twice", "doubling", AnyOrder, func(s []*Schedule) {
			for _, rank := range s {
				for i := range rank.Steps {
					rank.Steps[i].Partial = false
				}
			}
		}, "already rounded"},
	} {
		t.Run(c.name, func(t *testing.T) {
			a, err := Find(AllReduce, c.algorithm)
			if err != nil {
				t.Fatal(err)
			}
			schedules := a.Schedules(scattered(4), 0)
			c.spoil(schedules)
			if err := Check(AllReduce, c.order, 0, schedules); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Fatalf("got %v, want an error with %q", err, c.want)
			}
		})
	}
}
