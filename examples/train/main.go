// Train fits a small character-level language model to a text file, with each batch
// shared out over the ranks. Run it alone, or as a group in which any rank may be killed:
//
//	go build ./examples/train
//	muster run -n 4 --replace -- ./train book.txt
package main

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/muster/muster"
)

// root is the rank that compares digests and prints progress.
const root = 0

func main() { exitAfter(run) }

func run(ctx context.Context, s settings, out io.Writer) error {
	text, err := readCorpus(s.path)
	if err != nil {
		return err
	}
	config := muster.FromEnv()
	config.MaxSize = cmp.Or(config.MaxSize, config.Size) // A newcomer may take a dead rank's place.
	g, err := muster.Join(ctx, config)
	if err != nil {
		return err
	}
	err = newTrainer(text, s).train(ctx, g, out)
	return errors.Join(err, g.Close())
}

func (t *trainer) train(ctx context.Context, g *muster.Group, out io.Writer) error {
	report := newReport(out, t)
	_, err := muster.RunSteps(ctx, g, muster.Steps{
		// The comparison at the end is one more step, so that it too outlives a death.
		Done: func() bool { return t.verified },
		Work: func(ctx context.Context, current *muster.Group) error {
			if g = current; t.stepsDone == t.steps {
				return t.verify(ctx, g)
			}
			return t.prepareStep(ctx, g)
		},
		Commit: func() {
			report.group(g)
			if t.verified = t.stepsDone == t.steps; !t.verified {
				t.commitStep()
				report.step(*t.loss())
			}
		},
		Save: t.save,
		Load: t.load,
	})
	if err != nil {
		return err
	}
	return report.finish()
}

// prepareStep finds the gradient of one global batch. It changes no state, so if a rank
// dies the survivors can share the same batch out again.
func (t *trainer) prepareStep(ctx context.Context, g *muster.Group) error {
	if err := t.backpropagateShare(ctx, g.Rank(), g.Size()); err != nil {
		return err
	}
	if err := muster.AllReduce(ctx, g, t.gradientAndLoss, t.gradientAndLoss, muster.Avg); err != nil {
		return err
	}
	return muster.AllReduce(ctx, g, t.inStep[:], t.inStep[:], muster.Sum)
}

// commitStep runs on all survivors or on none. Muster gives each the same bits, so the
// weights stay equal without being sent again.
func (t *trainer) commitStep() {
	t.stepsDone++
	t.trainedOn.add(t.inStep)
	t.optimizer.update(t.model.weights, t.gradient(), t.stepsDone, t.learningRate())
}
