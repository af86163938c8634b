package main

import (
	"context"
	"math/rand/v2"
)

// A trainer is all the state of a run. It holds no rank or group size, and between
// steps it is the same on every rank.
type trainer struct {
	settings
	text      *corpus
	model     *model
	optimizer adam
	stepsDone int
	trainedOn tally
	verified  bool

	// The rest is what a step has prepared, and is no part of the state.
	inStep tally
	// gradientAndLoss has the loss as its last element, so that one all-reduce carries both.
	gradientAndLoss []float32
}

// Each use of the seed has its own stream of random numbers, and so has each step.
const (
	weightStream = iota
	sampleStream
	firstBatchStream
)

func newTrainer(text *corpus, s settings) *trainer {
	m := newModel(len(text.vocabulary))
	count := len(m.weights)
	t := &trainer{
		settings: s, text: text, model: m,
		optimizer:       adam{mean: make([]float32, count), square: make([]float32, count)},
		gradientAndLoss: make([]float32, count+1),
	}
	m.randomize(t.random(weightStream))
	return t
}

func (t *trainer) gradient() []float32 { return t.gradientAndLoss[:len(t.model.weights)] }
func (t *trainer) loss() *float32      { return &t.gradientAndLoss[len(t.model.weights)] }

func (t *trainer) random(stream int) *rand.Rand { return rand.New(rand.NewPCG(t.seed, uint64(stream))) }

// learningRate falls in a line, so that the last steps settle the weights.
func (t *trainer) learningRate() float64 {
	const first, last = 0.01, 0.001
	return first + (last-first)*float64(t.stepsDone)/float64(t.steps)
}

// backpropagateShare sets gradientAndLoss and inStep from one rank's share of the next batch.
// Every rank draws the whole batch, so the examples do not depend on the size of the group.
func (t *trainer) backpropagateShare(ctx context.Context, rank, size int) error {
	clear(t.gradientAndLoss)
	t.inStep = tally{}
	random := t.random(firstBatchStream + t.stepsDone)
	for i := range t.batch {
		if err := ctx.Err(); err != nil {
			return err
		}
		start := random.IntN(len(t.text.tokens) - contextLength)
		if i%size == rank {
			*t.loss() += t.model.backpropagate(t.gradient(), t.text.tokens[start:][:exampleLength])
			t.inStep.add(tallyOf(t.stepsDone*t.batch + i))
		}
	}
	// The average over ranks divides by size. That leaves each example a weight of
	// 1/batch, even when shares are unequal or empty.
	for i := range t.gradientAndLoss {
		t.gradientAndLoss[i] *= float32(size) / float32(t.batch)
	}
	return nil
}
