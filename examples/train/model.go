package main

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	contextLength = 8
	// An example is a context and the character that follows it.
	exampleLength = contextLength + 1
	embeddingSize = 12
	inputSize     = contextLength * embeddingSize
	hiddenSize    = 128
)

// A model predicts a character from those before it: embeddings, one tanh layer, softmax.
type model struct {
	// weights is one flat slice, so that one call can send all the layers.
	weights []float32
	// The activations of the last example, and the loss's derivatives by them.
	input, hidden, probabilities []float32
	inputSlope, hiddenSlope      []float32
}

// layers names the parts of the weights, or of their gradient.
type layers struct {
	embeddings     []float32
	hidden, output dense
}

func newModel(vocabularySize int) *model {
	return &model{
		weights: make([]float32, vocabularySize*embeddingSize+hiddenSize*(inputSize+1)+vocabularySize*(hiddenSize+1)),
		input:   make([]float32, inputSize), inputSlope: make([]float32, inputSize),
		hidden: make([]float32, hiddenSize), hiddenSlope: make([]float32, hiddenSize),
		probabilities: make([]float32, vocabularySize),
	}
}

func (m *model) split(flat []float32) layers {
	take := func(count int) (part []float32) {
		part, flat = flat[:count], flat[count:]
		return part
	}
	vocabularySize := len(m.probabilities)
	return layers{
		embeddings: take(vocabularySize * embeddingSize),
		hidden:     dense{matrix: take(hiddenSize * inputSize), bias: take(hiddenSize)},
		output:     dense{matrix: take(vocabularySize * hiddenSize), bias: take(vocabularySize)},
	}
}

func (m *model) randomize(random *rand.Rand) {
	fill := func(weights []float32, deviation float64) {
		for i := range weights {
			weights[i] = float32(random.NormFloat64() * deviation)
		}
	}
	w := m.split(m.weights)
	fill(w.embeddings, 0.5)
	fill(w.hidden.matrix, 1/math.Sqrt(inputSize))
	fill(w.output.matrix, 0.01) // Small, so that the first guess is close to uniform.
}

// predict sets the probabilities of the character that follows a context.
func (m *model) predict(context []token) {
	w := m.split(m.weights)
	for i, t := range context {
		copy(row(m.input, i, embeddingSize), row(w.embeddings, int(t), embeddingSize))
	}
	w.hidden.forward(m.hidden, m.input)
	for i, x := range m.hidden {
		m.hidden[i] = float32(math.Tanh(float64(x)))
	}
	w.output.forward(m.probabilities, m.hidden)
	softmax(m.probabilities)
}

// backpropagate returns an example's cross-entropy in nats, and adds its gradient to gradient.
func (m *model) backpropagate(gradient []float32, example []token) float32 {
	context, next := example[:contextLength], example[contextLength]
	m.predict(context)
	loss := -math.Log(float64(max(m.probabilities[next], math.SmallestNonzeroFloat32)))

	w, g := m.split(m.weights), m.split(gradient)
	outputSlope := m.probabilities
	outputSlope[next]--
	w.output.backward(g.output, m.hiddenSlope, m.hidden, outputSlope)
	for i, h := range m.hidden {
		m.hiddenSlope[i] *= 1 - h*h
	}
	w.hidden.backward(g.hidden, m.inputSlope, m.input, m.hiddenSlope)
	for i, t := range context {
		addScaled(row(g.embeddings, int(t), embeddingSize), row(m.inputSlope, i, embeddingSize), 1)
	}
	return float32(loss)
}

// generate returns count characters that might follow a context.
func (m *model) generate(context []token, count int, random *rand.Rand) []token {
	// Below 1, it favours likely characters, which a small model needs to spell words.
	const temperature = 0.6
	text := slices.Clone(context)
	for range count {
		m.predict(text[len(text)-contextLength:])
		// The first of a set of exponential clocks to ring is a draw in proportion to their rates.
		next, earliest := rare+1, math.Inf(1)
		for t := rare + 1; int(t) < len(m.probabilities); t++ {
			if rings := random.ExpFloat64() / math.Pow(float64(m.probabilities[t]), 1/temperature); rings < earliest {
				next, earliest = t, rings
			}
		}
		text = append(text, next)
	}
	return text[len(context):]
}

func (m *model) digest() []byte {
	var bits []byte
	for _, w := range m.weights {
		bits = binary.LittleEndian.AppendUint32(bits, math.Float32bits(w))
	}
	sum := sha256.Sum256(bits)
	return sum[:]
}

// dense is a fully connected layer, with a row of the matrix for each output.
type dense struct{ matrix, bias []float32 }

func (d dense) forward(output, input []float32) {
	for i := range output {
		output[i] = d.bias[i] + dot(row(d.matrix, i, len(input)), input)
	}
}

// backward adds to the layer's gradient, and sets inputSlope.
func (d dense) backward(gradient dense, inputSlope, input, outputSlope []float32) {
	clear(inputSlope)
	for i, slope := range outputSlope {
		gradient.bias[i] += slope
		addScaled(row(gradient.matrix, i, len(input)), input, slope)
		addScaled(inputSlope, row(d.matrix, i, len(input)), slope)
	}
}

func row(matrix []float32, index, width int) []float32 { return matrix[index*width:][:width] }

func dot(a, b []float32) (sum float32) {
	b = b[:len(a)]
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

func addScaled(dst, src []float32, factor float32) {
	src = src[:len(dst)]
	for i := range dst {
		dst[i] += factor * src[i]
	}
}

func softmax(values []float32) {
	largest := slices.Max(values) // Subtracted, so that exp cannot overflow.
	var total float32
	for i, x := range values {
		values[i] = float32(math.Exp(float64(x - largest)))
		total += values[i]
	}
	for i := range values {
		values[i] /= total
	}
}
