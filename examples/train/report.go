package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"time"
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
	started time.Time
	// One batch's loss is noisy, so a line gives the mean since the line before.
	lossSum   float64
	lossCount int
}

func startReport(out io.Writer, t *trainer, size int) *report {
	r := &report{out: out, trainer: t, started: time.Now()}
	r.printf("training %d weights on %d characters (vocabulary %d) with %d %s\n",
		len(t.model.weights), len(t.text.tokens), len(t.text.vocabulary), size, plural(size, "rank"))
	return r
}

func (r *report) step(loss float32) {
	r.lossSum += float64(loss)
	r.lossCount++
	done, steps := r.trainer.stepsDone, r.trainer.steps
	if done == 1 || done == steps || done%max(1, steps/progressLines) == 0 {
		r.printf("step %*d/%d  loss %.3f  %.1fs\n",
			len(strconv.Itoa(steps)), done, steps, r.lossSum/float64(r.lossCount), time.Since(r.started).Seconds())
		r.lossSum, r.lossCount = 0, 0
	}
}

func (r *report) finish(digest []byte) error {
	t := r.trainer
	sample := t.model.generate(t.text.tokens[:contextLength], sampleLength, t.random(sampleStream))
	// Quoting keeps the text's control characters from the terminal.
	r.printf("sample: %s\n", strconv.QuoteToGraphic(t.text.spell(sample)))
	r.printf("the weights are identical on every rank: SHA-256 %x\n", digest)
	return r.err
}

func (r *report) printf(format string, args ...any) {
	_, err := fmt.Fprintf(r.out, format, args...)
	r.err = cmp.Or(r.err, err)
}
