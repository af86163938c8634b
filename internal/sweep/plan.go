package sweep

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/sim"
)

const (
	mostDrawnRanks = 8
	mostFaults     = 8
	// A group above largeGroup only makes calls that need few links, and suffers one crash.
	largeGroup = 32
	// patience outlasts all the faults, so a wait that times out was in vain.
	patience = 4 * time.Minute
	// Members with no quorum may run out of it one after another, and a spare after them.
	limit = (mostDrawnRanks + 2) * patience
)

// plan is what a seed decides before the run.
type plan struct {
	sim.Config
	// steps chooses RunSteps over a loop around Next.
	steps, subgroups bool
	// leaver, unless negative, is a process that leaves early, after so many rounds.
	leaver, leavesAfter int
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func drawPlan(seed uint64, ranks int) plan {
	r := rand.New(rand.NewPCG(seed, 1))
	ranks = cmp.Or(ranks, max(1+r.IntN(mostDrawnRanks), 1+r.IntN(mostDrawnRanks/2)))
	p := plan{Config: sim.Config{Seed: seed, Ranks: ranks, Limit: limit}, steps: r.IntN(2) == 0, leaver: -1}
	p.Member = muster.Config{JoinTimeout: patience}
	if ranks > largeGroup {
		p.RanksPerHost = pick(r, 1, 8, 16)
		return p
	}
	p.subgroups = r.IntN(2) == 0
	hosts, adjacent := pick(r, 1, 2, 3, ranks), r.IntN(2) == 0
	for rank := range ranks {
		if p.Hosts = append(p.Hosts, r.IntN(hosts)); adjacent {
			p.Hosts[rank] = rank * hosts / ranks
		}
	}
	p.Member.ChunkSize, p.Member.Rails, p.Member.Channels = pick(r, 0, 16, 64, 256), pick(r, 1, 1, 1, 2), pick(r, 0, 0, 0, 3)
	p.Member.MinSize, p.Member.MaxSize = pick(r, 1, 1, 1+r.IntN(ranks)), pick(r, 0, ranks, ranks, ranks+2)
	if ranks > 2 && r.IntN(8) == 0 {
		p.Member.Hierarchy = make([][]int, 2)
		for rank := range ranks {
			p.Member.Hierarchy[rank%2] = append(p.Member.Hierarchy[rank%2], rank)
		}
	}
	if r.IntN(16) > 0 {
		p.RandomFaults = 1 + r.IntN(mostFaults)
	}
	if r.IntN(6) == 0 {
		p.leaver, p.leavesAfter = r.IntN(ranks), r.IntN(6)
	}
	return p
}

func (p *plan) large() bool { return p.Ranks > largeGroup }

// calm says that nothing gives a call a reason to fail.
func (p *plan) calm() bool { return p.RandomFaults == 0 && p.leaver < 0 && !p.large() }

func (p *plan) String() string {
	m, loop := &p.Member, "Next"
	if p.steps {
		loop = "RunSteps"
	}
	if p.large() {
		return fmt.Sprintf("%s on %d ranks, %d a host; one crash", loop, p.Ranks, p.RanksPerHost)
	}
	text := fmt.Sprintf("%s on hosts %v; sizes %d to %d, chunk %d, rails %d, channels %d; %d faults",
		loop, p.Hosts, m.MinSize, cmp.Or(m.MaxSize, p.Ranks), m.ChunkSize, m.Rails, m.Channels, p.RandomFaults)
	if m.MaxSize == 0 {
		text += "; closed"
	}
	if m.Hierarchy != nil {
		text += fmt.Sprint("; hierarchy ", m.Hierarchy)
	}
	if p.leaver >= 0 {
		text += fmt.Sprintf("; process %d leaves", p.leaver)
	}
	return text
}
