package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/muster/muster"
)

// A tally stands for some of a run's examples, which are numbered from 0. It holds how many
// they are and the sum of a hash of each, so one that is missed or counted twice shows.
type tally [2]uint64

func tallyOf(example int) tally { return tally{1, rand.NewPCG(0, uint64(example)).Uint64()} }

func (t *tally) add(other tally) { *t = tally{t[0] + other[0], t[1] + other[1]} }
func (t *tally) count() uint64   { return t[0] }

// verify checks that each example counted once, and that all ranks have the same weights.
func (t *trainer) verify(ctx context.Context, g *muster.Group) error {
	var all tally
	for example := range t.steps * t.batch {
		all.add(tallyOf(example))
	}
	if t.trainedOn != all {
		return fmt.Errorf("an example was missed or counted twice: trained on %d, for a run of %d", t.trainedOn.count(), all.count())
	}
	return requireSameWeights(ctx, g, t.model.digest())
}

// requireSameWeights fails on every rank unless all of them give the same digest.
func requireSameWeights(ctx context.Context, g *muster.Group, digest []byte) error {
	digests, err := muster.GatherV(ctx, g, digest, root)
	if err != nil {
		return err
	}
	differs := make([]bool, g.Size())
	for rank, theirs := range digests { // Only the root has any.
		differs[rank] = string(theirs) != string(digest)
	}
	if err := muster.Broadcast(ctx, g, differs, root); err != nil {
		return err
	}
	var ranks []string
	for rank := range differs {
		if differs[rank] {
			ranks = append(ranks, strconv.Itoa(rank))
		}
	}
	if ranks == nil {
		return nil
	}
	return fmt.Errorf("the weights differ between rank %d and %s %s", root, plural(len(ranks), "rank"), strings.Join(ranks, ", "))
}
