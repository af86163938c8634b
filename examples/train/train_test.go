package main

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/muster/muster"
	"github.com/muster/muster/sim"
)

const prose = "The ferry leaves at nine, and the next ferry leaves at noon.\nNobody waits for the last one.\n"

func mustCorpus(t *testing.T, text string) *corpus {
	t.Helper()
	c, err := newCorpus(text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantError(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got error %v, want one with %q", err, cause)
	}
}

// simulate returns each rank's weights after training, and what the group printed.
func simulate(t *testing.T, ranks int, text string, s settings) ([][]float32, string) {
	t.Helper()
	c := mustCorpus(t, text)
	weights := make([][]float32, ranks)
	var out strings.Builder
	_, err := sim.Run(sim.Config{Seed: 1, Ranks: ranks}, func(ctx context.Context, g *muster.Group) error {
		tr := newTrainer(c, s)
		weights[g.Rank()] = tr.model.weights
		return tr.train(ctx, g, &out)
	})
	if err != nil {
		t.Fatal(err)
	}
	return weights, out.String()
}

func printedLosses(out string) (losses []float64) {
	for _, match := range regexp.MustCompile(`loss (\S+)`).FindAllStringSubmatch(out, -1) {
		loss, _ := strconv.ParseFloat(match[1], 64)
		losses = append(losses, loss)
	}
	return losses
}

func TestGradientMatchesFiniteDifferences(t *testing.T) {
	tr := newTrainer(mustCorpus(t, prose), settings{seed: 1})
	m, random := tr.model, tr.random(weightStream)
	for i := range m.weights {
		m.weights[i] = float32(random.NormFloat64() * 0.2)
	}
	example := tr.text.tokens[:exampleLength] // It repeats letters, whose gradients must add up.
	m.backpropagate(tr.gradient(), example)
	unused := make([]float32, len(m.weights))
	const nudge = 0.01
	// The stride is short enough to land in every layer and every embedding.
	for i := 0; i < len(m.weights); i += 7 {
		weight := m.weights[i]
		m.weights[i] = weight + nudge
		above := m.backpropagate(unused, example)
		m.weights[i] = weight - nudge
		below := m.backpropagate(unused, example)
		m.weights[i] = weight
		if got, want := tr.gradient()[i], (above-below)/(2*nudge); !(math.Abs(float64(got-want)) < 3e-4) {
			t.Fatalf("weight %d has gradient %g, and finite differences give %g", i, got, want)
		}
	}
}

func TestThreeRanksTrainLikeOne(t *testing.T) {
	for name, batch := range map[string]int{"equal shares": 12, "unequal shares": 16, "an empty share": 2} {
		t.Run(name, func(t *testing.T) {
			s := settings{steps: 60, batch: batch, seed: 7}
			alone, aloneOut := simulate(t, 1, prose, s)
			group, groupOut := simulate(t, 3, prose, s)
			if !slices.Equal(group[0], group[1]) || !slices.Equal(group[0], group[2]) {
				t.Error("the ranks' weights differ")
			}
			for i, want := range alone[0] {
				if got := group[0][i]; !(math.Abs(float64(got-want)) < 1e-3) {
					t.Fatalf("weight %d is %g on three ranks and %g on one", i, got, want)
				}
			}
			// Adam ignores the gradient's scale, so only the loss would show a wrong one.
			losses := printedLosses(groupOut)
			if !slices.EqualFunc(losses, printedLosses(aloneOut), func(a, b float64) bool { return math.Abs(a-b) < 0.002 }) {
				t.Errorf("three ranks printed\n%s\nand one printed\n%s", groupOut, aloneOut)
			}
			if losses[len(losses)-1] > 0.7*losses[0] {
				t.Errorf("the loss did not fall clearly: %v", losses)
			}
		})
	}
}

func TestARankWithOtherInputsIsRefusedAndTheRestTrain(t *testing.T) {
	usual := settings{steps: 2, batch: 4}
	for cause, odd := range map[string]*trainer{
		"the contents of the text file differ": newTrainer(mustCorpus(t, prose+"!"), usual),
		"this rank has -steps 2 -batch 4 -seed 1, and the group -steps 2 -batch 4 -seed 0": newTrainer(
			mustCorpus(t, prose), settings{steps: 2, batch: 4, seed: 1}),
	} {
		_, err := sim.Run(sim.Config{Seed: 1, Ranks: 3}, func(ctx context.Context, g *muster.Group) error {
			if g.Rank() == 1 {
				wantError(t, odd.train(ctx, g, io.Discard), cause)
				return nil
			}
			return newTrainer(mustCorpus(t, prose), usual).train(ctx, g, io.Discard)
		})
		if err != nil {
			t.Error(err)
		}
	}
}

func TestVerifyFindsWhatWentWrong(t *testing.T) {
	for cause, spoil := range map[string]func(tr *trainer, rank int){
		"the weights differ between rank 0 and ranks 1, 3": func(tr *trainer, rank int) { tr.model.weights[9] += float32(rank % 2) },
		"an example was missed or counted twice": func(tr *trainer, _ int) {
			tr.trainedOn = tally{}
			for _, example := range []int{0, 1, 1, 3} {
				tr.trainedOn.add(tallyOf(example))
			}
		},
	} {
		_, err := sim.Run(sim.Config{Seed: 1, Ranks: 4}, func(ctx context.Context, g *muster.Group) error {
			tr := newTrainer(mustCorpus(t, prose), settings{steps: 1, batch: 4})
			err := tr.prepareStep(ctx, g)
			tr.commitStep()
			spoil(tr, g.Rank())
			wantError(t, tr.verify(ctx, g), cause)
			return err
		})
		if err != nil {
			t.Error(err)
		}
	}
}

func TestALoadedTrainerGoesOnLikeTheSavedOne(t *testing.T) {
	s := settings{steps: 3, batch: 4}
	donor, newcomer := newTrainer(mustCorpus(t, prose), s), newTrainer(mustCorpus(t, prose), s)
	step := func(tr *trainer) {
		if err := tr.backpropagateShare(t.Context(), 0, 1); err != nil {
			t.Fatal(err)
		}
		tr.commitStep()
	}
	step(donor)
	data, err := donor.save()
	if err = errors.Join(err, newcomer.load(data)); err != nil {
		t.Fatal(err)
	}
	step(donor)
	step(newcomer)
	if !slices.Equal(newcomer.model.weights, donor.model.weights) || newcomer.trainedOn != donor.trainedOn {
		t.Error("one step after the copy, the two differ")
	}
}

func TestCancelledStepChangesNothing(t *testing.T) {
	tr := newTrainer(mustCorpus(t, prose), settings{steps: 1, batch: 4})
	before := tr.model.digest()
	_, err := sim.Run(sim.Config{Seed: 1, Ranks: 1}, func(ctx context.Context, g *muster.Group) error {
		ctx, cancel := context.WithCancel(ctx)
		cancel()
		return tr.prepareStep(ctx, g)
	})
	if !errors.Is(err, context.Canceled) || tr.stepsDone != 0 || !slices.Equal(before, tr.model.digest()) {
		t.Errorf("got error %v after %d steps, want a cancellation and the same weights", err, tr.stepsDone)
	}
}

func TestAnyTextTrainsAndPrintsSafely(t *testing.T) {
	var ideographs strings.Builder
	for i := range rune(4 * maxVocabulary) {
		ideographs.WriteRune('一' + i)
	}
	if size := len(mustCorpus(t, ideographs.String()).vocabulary); size != maxVocabulary {
		t.Errorf("the vocabulary has %d entries, want %d", size, maxVocabulary)
	}
	for name, text := range map[string]string{
		"shortest":      strings.Repeat("a", exampleLength),
		"mixed scripts": "Паром уходит в девять. تغادر العبّارة ⛴️",
		"ideographs":    ideographs.String(),
		"controls":      "\x1b[2J\a\b\t\x7f\u009b\u202e and more",
	} {
		_, out := simulate(t, 2, text, settings{steps: 3, batch: 4})
		if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) || r == unicode.ReplacementChar }) {
			t.Errorf("%s: printed %q", name, out)
		}
	}
}

func TestLineEndingsAndByteOrderMarkAreIgnored(t *testing.T) {
	for _, text := range []string{"\ufeff" + prose, strings.ReplaceAll(prose, "\n", "\r\n"), strings.ReplaceAll(prose, "\n", "\r")} {
		if c := mustCorpus(t, text); c.spell(c.tokens) != prose || c.digest != mustCorpus(t, prose).digest {
			t.Errorf("%q was read as %q", text, c.spell(c.tokens))
		}
	}
}

func TestBadFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "book.txt")
	if _, err := readCorpus(path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file gave error %v", err)
	}
	for text, cause := range map[string]string{
		"":                  "the file is empty",
		"\ufeff":            "the file is empty",
		"короткий":          "the text is too short: training needs 9 characters, and it has 8",
		prose + "caf\xe9":   "line 3 is not UTF-8",
		"w\x00i\x00d\x00e!": "line 1 has a NUL byte",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := readCorpus(path)
		wantError(t, err, "book.txt: "+cause)
	}
}

func TestBadFlags(t *testing.T) {
	for line, cause := range map[string]string{
		"":                "give a text file",
		"-steps 0 book":   "-steps is 0",
		"-batch -1 book":  "-batch is -1",
		"-seed many book": `invalid value "many" for flag -seed`,
		"-rate 1 book":    "not defined: -rate",
		"book -steps 5":   `unexpected "-steps" after the file`,
	} {
		_, err := parseSettings(strings.Fields(line), io.Discard)
		wantError(t, err, cause)
	}
}
