//go:build race

package sim_test

// slowdown shortens the longest tests under the race detector.
const slowdown = 10
