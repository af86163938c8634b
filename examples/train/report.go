package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/muster/muster"
)

const (
	progressLines = 10
	sampleLength  = 200
)

// A report prints a run's progress. It keeps a failure to write for the end, so that
// one rank's output cannot stop the group.
type report struct {
	out     io.Writer
	err     error
	trainer *trainer
	current *muster.Group
	started time.Time
	// One batch's loss is noisy, so a line gives the mean since the line before.
	lossSum   float64
	lossCount int
}

func newReport(out io.Writer, t *trainer) *report {
	return &report{out: out, trainer: t, started: time.Now()}
}

// group says who trains, whenever that changes.
func (r *report) group(g *muster.Group) {
	if g == r.current {
		return
	}
	t, first := r.trainer, r.current == nil
	r.current = g
	if first && t.stepsDone > 0 {
		r.printf("joined as rank %d after step %d\n", g.Rank(), t.stepsDone)
	}
	switch ranks := fmt.Sprint(g.Size(), " ", plural(g.Size(), "rank")); {
	case !r.speaks():
	case t.stepsDone == 0:
		r.printf("training %d weights on %d characters (vocabulary %d) with %s\n",
			len(t.model.weights), len(t.text.tokens), len(t.text.vocabulary), ranks)
	default:
		r.printf("going on with %s after step %d\n", ranks, t.stepsDone)
	}
}

func (r *report) speaks() bool { return r.current != nil && r.current.Rank() == root }

func (r *report) step(loss float32) {
	r.lossSum += float64(loss)
	r.lossCount++
	done, steps := r.trainer.stepsDone, r.trainer.steps
	if done == 1 || done == steps || done%max(1, steps/progressLines) == 0 {
		if r.speaks() {
			r.printf("step %*d/%d  loss %.3f  %.1fs\n",
				len(strconv.Itoa(steps)), done, steps, r.lossSum/float64(r.lossCount), time.Since(r.started).Seconds())
		}
		r.lossSum, r.lossCount = 0, 0
	}
}

// finish has every rank print its digest, since the root may have died a moment ago.
func (r *report) finish() error {
	t := r.trainer
	if r.speaks() {
		sample := t.model.generate(t.text.tokens[:contextLength], sampleLength, t.random(sampleStream))
		// Quoting keeps the text's control characters from the terminal.
		r.printf("sample: %s\n", strconv.QuoteToGraphic(t.text.spell(sample)))
		r.printf("each of the %d examples counted in exactly one step\n", t.trainedOn.count())
	}
	r.printf("the weights are identical on every rank: SHA-256 %x\n", t.model.digest())
	return r.err
}

func (r *report) printf(format string, args ...any) {
	_, err := fmt.Fprintf(r.out, format, args...)
	r.err = cmp.Or(r.err, err)
}

func plural(count int, noun string) string {
	if count == 1 {
		return noun
	}
	return noun + "s"
}
