// Train fits a small character-level language model to a text file, with each batch
// shared out over the ranks. Run it alone, or as a group:
//
//	muster run -n 4 -- go run ./examples/train book.txt
package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/muster/muster"
)

// root is the rank that draws the first weights, compares digests and prints.
const root = 0

func main() { exitAfter(run) }

func run(ctx context.Context, s settings, out io.Writer) error {
	text, err := readCorpus(s.path)
	if err != nil {
		return err
	}
	g, err := muster.Join(ctx, muster.FromEnv())
	if err != nil {
		return err
	}
	err = newTrainer(text, s).train(ctx, g, out)
	return errors.Join(err, g.Close())
}

func (t *trainer) train(ctx context.Context, g *muster.Group, out io.Writer) error {
	if err := t.requireSameInputs(ctx, g); err != nil {
		return err
	}
	if g.Rank() == root {
		t.model.randomize(t.random(weightStream))
	} else {
		out = io.Discard
	}
	if err := muster.Broadcast(ctx, g, t.model.weights, root); err != nil {
		return err
	}

	report := startReport(out, t, g.Size())
	for t.stepsDone < t.steps {
		loss, err := t.step(ctx, g)
		if err != nil {
			return fmt.Errorf("step %d: %w", t.stepsDone+1, err)
		}
		report.step(loss)
	}

	digest := t.model.digest()
	if err := requireSame(ctx, g, "weights", digest); err != nil {
		return err
	}
	return report.finish(digest)
}

// step trains on one global batch and returns its mean loss. The weights change only
// after the all-reduce has succeeded, so a step that fails can be run again.
func (t *trainer) step(ctx context.Context, g *muster.Group) (float32, error) {
	if err := t.backpropagateShare(ctx, g.Rank(), g.Size()); err != nil {
		return 0, err
	}
	if err := muster.AllReduce(ctx, g, t.gradientAndLoss, t.gradientAndLoss, muster.Avg); err != nil {
		return 0, err
	}
	// Muster gives every rank the same bits, so the weights stay equal without being sent again.
	t.stepsDone++
	t.optimizer.update(t.model.weights, t.gradient(), t.stepsDone, t.learningRate())
	return *t.loss(), nil
}

// requireSame fails on every rank unless all of them give the same digest.
func requireSame(ctx context.Context, g *muster.Group, what string, digest []byte) error {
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
	return disagreement(what, differs)
}
