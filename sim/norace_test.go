//go:build !race

package sim_test

const slowdown = 1
