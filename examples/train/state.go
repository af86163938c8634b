package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
)

// A snapshot is a trainer's state on its way to another rank.
type snapshot struct {
	Text                  [sha256.Size]byte
	Flags                 string
	StepsDone             int
	TrainedOn             tally
	Verified              bool
	Weights, Mean, Square []float32
}

func (s settings) flags() string {
	return fmt.Sprintf("-steps %d -batch %d -seed %d", s.steps, s.batch, s.seed)
}

func (t *trainer) save() ([]byte, error) {
	var data bytes.Buffer
	err := gob.NewEncoder(&data).Encode(snapshot{
		Text: t.text.digest, Flags: t.flags(), StepsDone: t.stepsDone, TrainedOn: t.trainedOn, Verified: t.verified,
		Weights: t.model.weights, Mean: t.optimizer.mean, Square: t.optimizer.square,
	})
	return data.Bytes(), err
}

// load runs at the start and on each newcomer, so it is the place to catch what the weights
// would hide: ranks that train on different texts still apply the same averaged gradient.
func (t *trainer) load(data []byte) error {
	var s snapshot
	switch err := gob.NewDecoder(bytes.NewReader(data)).Decode(&s); {
	case err != nil:
		return err
	case s.Text != t.text.digest:
		return errors.New("the contents of the text file differ between this rank and the group")
	case s.Flags != t.flags():
		return fmt.Errorf("the flags differ: this rank has %s, and the group %s", t.flags(), s.Flags)
	}
	t.stepsDone, t.trainedOn, t.verified = s.StepsDone, s.TrainedOn, s.Verified
	copy(t.model.weights, s.Weights)
	t.optimizer = adam{mean: s.Mean, square: s.Square}
	return nil
}
