package sweep

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/sim"
)

var errChangeDue = errors.New("a change of view is due")

// loopOverViews is the program of one who calls Next by hand.
func (m *member) loopOverViews(ctx context.Context, g *muster.Group) error {
	for {
		err := m.workInView(ctx, g)
		if err == nil || m.wrong != nil || errors.Is(err, errLeaving) {
			return err
		}
		if g, err = m.next(ctx, g); err != nil {
			return err
		}
	}
}

func (m *member) workInView(ctx context.Context, g *muster.Group) error {
	for round := uint64(0); ; round++ {
		r, err := m.beginRound(ctx, g, round)
		if err == nil && round == 0 && m.subgroups {
			err = m.renewPart(ctx, g, r)
		}
		if err == nil {
			err = m.makeCalls(m.perhapsHurried(ctx, g, r), g, r)
		}
		if err != nil {
			return err
		}
		if finished, err := m.voteToFinish(ctx, g); finished || err != nil {
			return err
		}
		rest, cancel := sim.WithTimeout(ctx, m.drawRest(r))
		err = g.AwaitChange(rest)
		if cancel(); err == nil {
			return errChangeDue
		}
	}
}

// perhapsHurried now and then gives one rank a deadline that may pass in the middle of its calls.
func (m *member) perhapsHurried(ctx context.Context, g *muster.Group, r *rand.Rand) context.Context {
	if deadline := time.Duration(r.IntN(300)) * pick(r, time.Microsecond, 10*time.Millisecond); r.IntN(8*g.Size()) == g.Rank() && m.RandomFaults > 0 {
		ctx, _ = sim.WithTimeout(ctx, deadline)
	}
	return ctx
}

func (m *member) next(ctx context.Context, g *muster.Group) (*muster.Group, error) {
	next, err := g.Next(ctx)
	for ; errors.Is(err, muster.ErrEvicted); next, err = g.Next(ctx) {
		m.evicted = true
	}
	if err != nil {
		return nil, err
	}
	previousRank := g.Rank()
	if m.evicted {
		m.dropPart()
		previousRank, m.evicted = -1, false
	}
	view := next.View()
	if said := view.Members[next.Rank()].PreviousRank; view.Number <= g.View().Number || said != previousRank {
		return nil, m.violate(ctx, "view %d follows view %d, and gives the previous rank as %d, not %d", view.Number, g.View().Number, said, previousRank)
	}
	return next, nil
}

func idsOf(members []muster.Member) (ids []string) {
	for _, member := range members {
		ids = append(ids, member.ID)
	}
	return ids
}

func (m *member) dropPart() {
	_ = m.part.Close() // It has no calls to wait for.
	m.part, m.partName = nil, 0
}

// renewPart begins a view: it carries the subgroup on and uses it, and may then replace it.
func (m *member) renewPart(ctx context.Context, g *muster.Group, r *rand.Rand) (err error) {
	view := g.View()
	own, replace := rand.New(rand.NewPCG(r.Uint64(), uint64(m.partName))), r.IntN(3) == 0 || view.Number == 1
	// A subgroup can form on some ranks only, so the ranks first compare what they hold.
	held := make([]int64, g.Size())
	if err := muster.AllGather(ctx, g, held, []int64{m.partName}); err != nil {
		return m.judge(ctx, err)
	}
	if m.part != nil {
		err = m.carryPart(ctx, view, held, own)
	}
	if err == nil && replace {
		m.dropPart()
		if m.part, err = m.split(ctx, g, r); err == nil {
			m.partName = int64(view.Number)
		}
	}
	return err
}

// carryPart takes the subgroup into a view, where it must hold its survivors in their old order.
func (m *member) carryPart(ctx context.Context, view muster.View, held []int64, r *rand.Rand) error {
	var want []string
	for _, id := range idsOf(m.part.View().Members) {
		switch rank := slices.Index(idsOf(view.Members), id); {
		case rank < 0:
		case held[rank] == m.partName:
			want = append(want, id)
		default:
			m.dropPart()
			return nil
		}
	}
	part, err := m.part.Next(ctx)
	if errors.Is(err, muster.ErrEvicted) {
		m.evicted = true
		return err
	} else if err != nil {
		return m.judge(ctx, err)
	}
	if got := idsOf(part.View().Members); !slices.Equal(got, want) {
		return m.violate(ctx, "a subgroup goes on with processes %v, not %v", got, want)
	}
	m.part, m.partName = part, -int64(view.Number)
	return m.makeCalls(ctx, part, r)
}

func (m *member) split(ctx context.Context, g *muster.Group, r *rand.Rand) (*muster.Group, error) {
	part, err := g.Split(ctx, g.Rank()%(1+r.IntN(3)), pick(r, 1, -1)*g.Rank())
	return part, m.judge(ctx, err)
}

func (m *member) callInNewPart(ctx context.Context, g *muster.Group, r *rand.Rand) error {
	part, err := m.split(ctx, g, r)
	if err != nil {
		return err
	}
	defer func() { _ = part.Close() }()
	return m.makeCalls(ctx, part, r)
}
