package tests

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
)

// stepSteadily commits steps until any member is resumed, and prints each. A step adds random
// numbers to the history, so members that commit it apart, or after another past, print different ones.
var stepSteadily = newScenario("step-steadily", func(ctx context.Context, g *muster.Group) error {
	var state struct{ Step, History, Stops uint64 }
	var stops uint64
	sums := make([]uint64, 2)
	_, err := muster.RunSteps(ctx, g, muster.Steps{
		Done: func() bool { return state.Stops > 0 },
		Work: func(ctx context.Context, current *muster.Group) error {
			select {
			case <-cues:
				stops = 1
			case <-time.After(50 * time.Millisecond):
			}
			g = current
			if err := sumPayloads(ctx, g, make([]byte, 64<<10)); err != nil {
				return err
			}
			return muster.AllReduce(ctx, g, sums, []uint64{rand.Uint64(), stops}, muster.Sum)
		},
		Commit: func() {
			state.Step, state.History, state.Stops = state.Step+1, state.History+sums[0], sums[1]
			fmt.Printf(commitFormat, state.Step, g.View().Number, g.Rank(), g.Size(), state.History)
		},
		Save: func() ([]byte, error) { return json.Marshal(state) },
		Load: func(data []byte) error { return json.Unmarshal(data, &state) },
	})
	return err
})

const commitFormat = "step %d in view %d, as rank %d of %d: history %x\n"

type commit struct {
	step, view, rank, size int
	history                uint64
}

// commits returns what a process that plays stepSteadily has committed so far.
func (p *process) commits() (all []commit) {
	for line := range strings.Lines(p.stdout.String()) {
		var c commit
		if _, err := fmt.Sscanf(line, commitFormat, &c.step, &c.view, &c.rank, &c.size, &c.history); err == nil {
			all = append(all, c)
		}
	}
	return all
}

func (p *process) lastCommit() (last commit) {
	if all := p.commits(); len(all) > 0 {
		last = all[len(all)-1]
	}
	return last
}

func (p *process) views() (numbers []int) {
	for _, c := range p.commits() {
		numbers = append(numbers, c.view)
	}
	return slices.Compact(numbers)
}

// awaitSize waits for each member to commit one more step, in a group of that size.
func awaitSize(members []*process, size int) {
	for _, p := range members {
		p.t.Helper()
		before := p.lastCommit().step
		p.await(fmt.Sprintf("step after %d in a group of %d", before, size), func() bool {
			last := p.lastCommit()
			return last.step > before && last.size == size
		})
	}
}

// finishSteps ends the job, and checks that its members, the dead too, had one verdict on each step.
func finishSteps(t *testing.T, members []*process, dead ...*process) {
	t.Helper()
	members[0].resume()
	allSucceed(t, members)
	histories := make(map[int]uint64)
	for _, p := range slices.Concat(members, dead) {
		for _, c := range p.commits() {
			if other, seen := histories[c.step]; seen && other != c.history {
				t.Fatalf("step %d was committed with histories %x and %x", c.step, other, c.history)
			}
			histories[c.step] = c.history
		}
	}
	for _, p := range members {
		if last := p.lastCommit().step; last != len(histories) {
			t.Errorf("a member ended after step %d, and the job took %d", last, len(histories))
		}
	}
}
