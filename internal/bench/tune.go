package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
)

// TunableOps returns one of Ops for each operation that has a choice of algorithms.
func TunableOps() (names []string) {
	for i, c := range cases {
		if slices.IndexFunc(cases, func(other benchCase) bool { return other.op == c.op }) == i && len(algorithms.For(c.op)) > 1 {
			names = append(names, c.name)
		}
	}
	return names
}

// Contest is the result of timing every algorithm for one call.
type Contest struct {
	// Rows has one for each algorithm, the fastest first.
	Rows []Row
	// Automatic is the one of them that the planner picks.
	Automatic Row
}

// Entry returns the winner, as a profile keeps it.
func (c Contest) Entry() algorithms.Entry {
	best := c.Rows[0]
	return algorithms.Entry{Op: Operation(best.Op).String(), Bytes: best.Bytes, Algorithm: best.Algorithm, Micros: best.Micros}
}

// hopeless is how many times the best estimate an algorithm's may be, for it to be worth timing.
const hopeless = 4

// Compare times the algorithms for one of TunableOps at one size. Every rank calls it.
func Compare(ctx context.Context, g *muster.Group, op string, bytes int) (Contest, error) {
	c := caseOf(op)
	var automatic muster.Stats
	b := newBuffers(g, bytes/elemSize)
	b.options = []muster.Option{muster.Report(&automatic)}
	if err := c.call(ctx, b); err != nil {
		return Contest{}, err
	}
	planner := algorithms.NewPlanner(g.Topology(), algorithms.Settings{})
	var contenders [][]muster.Option
	for _, a := range algorithms.For(c.op) {
		plan, err := planner.Plan(algorithms.Call{Op: c.op, Bytes: bytes, Widening: 1, Forced: a})
		if err == nil && (a.Name == automatic.Algorithm || plan.Estimate < max(hopeless*automatic.Estimate, batchTime)) {
			contenders = append(contenders, []muster.Option{muster.Algorithm(a.Name)})
		}
	}
	rows, err := newTimer(ctx, g, c, bytes).race(bytes, contenders...)
	if err != nil {
		return Contest{}, err
	}
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(a.Micros, b.Micros) })
	contest := Contest{Rows: rows}
	for _, row := range rows {
		if row.Wrong > 0 {
			return Contest{}, fmt.Errorf("%s by %s got %d elements wrong", op, row.Algorithm, row.Wrong)
		}
		if row.Algorithm == automatic.Algorithm {
			contest.Automatic = row
		}
	}
	return contest, nil
}
