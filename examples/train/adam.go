package main

import "math"

// adam holds the Adam optimizer's running averages of each weight's gradient and of its square.
type adam struct{ mean, square []float32 }

// update moves the weights against the gradient. Steps count from 1.
func (a adam) update(weights, gradient []float32, step int, rate float64) {
	const meanDecay, squareDecay, epsilon = 0.9, 0.99, 1e-6
	// The averages start at zero, which makes the early ones too small.
	scale := float32(rate * math.Sqrt(1-math.Pow(squareDecay, float64(step))) / (1 - math.Pow(meanDecay, float64(step))))
	for i, g := range gradient {
		// The conversions forbid fused multiply-adds, which would let processors round differently.
		a.mean[i] = float32(meanDecay*a.mean[i]) + float32((1-meanDecay)*g)
		a.square[i] = float32(squareDecay*a.square[i]) + float32((1-squareDecay)*g*g)
		weights[i] -= scale * a.mean[i] / (float32(math.Sqrt(float64(a.square[i]))) + epsilon)
	}
}
