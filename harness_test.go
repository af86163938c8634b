package muster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/sim"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testSecret = "a secret for the tests"

type program = func(ctx context.Context, g *muster.Group) error

// simulate runs a program on several seeds, with the ranks spread over hosts in several ways.
func simulate(t *testing.T, ranks int, config muster.Config, p program) {
	t.Helper()
	for seed := range uint64(8) {
		if _, err := sim.Run(sim.Config{Seed: seed, Ranks: ranks, RanksPerHost: int(seed % 4), Member: config}, p); err != nil {
			t.Fatalf("simulator, seed %d: %v", seed, err)
		}
	}
}

// live runs a program on real links, with a goroutine for each rank.
func live(t *testing.T, ranks int, config muster.Config, p program) {
	t.Helper()
	liveEach(t, ranks, config, func(*muster.Config) {}, p)
}

// liveEach lets each member's settings differ.
func liveEach(t *testing.T, ranks int, config muster.Config, adjust func(*muster.Config), p program) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	config.Size, config.Secret = ranks, testSecret
	seed, stop, err := host.Introduce(ctx, host.Options{Size: ranks, Job: config.Job, Secret: config.Secret})
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	config.Seeds = []string{seed}
	errs := make([]error, ranks)
	var running sync.WaitGroup
	for i := range errs {
		running.Go(func() {
			own := config
			adjust(&own)
			g, err := muster.Join(ctx, own)
			if errs[i] = err; err == nil {
				if err = errors.Join(p(ctx, g), g.Close()); err != nil {
					errs[i] = fmt.Errorf("rank %d: %w", g.Rank(), err)
				}
			}
		})
	}
	running.Wait()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func overEachLink(t *testing.T, ranks int, config muster.Config, p program) {
	t.Helper()
	for _, link := range []string{"shm", "tcp", "tls"} {
		if config.Transport = link; link == "tls" {
			config.Transport, config.TLS = "tcp", "always"
		}
		t.Run(link, func(t *testing.T) { live(t, ranks, config, p) })
	}
}

// everywhere runs a program in the simulator, and on each kind of link.
func everywhere(t *testing.T, ranks int, config muster.Config, p program) {
	t.Helper()
	simulate(t, ranks, config, p)
	overEachLink(t, ranks, config, p)
}

func series[T any](n int, element func(i int) T) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = element(i)
	}
	return s
}

func equal[T comparable](got, want []T) error {
	if slices.Equal(got, want) {
		return nil
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Errorf("element %d of %d is %v, want %v", i, len(got), got[i], want[i])
		}
	}
	return fmt.Errorf("got %d elements, want %d", len(got), len(want))
}

// stillWorks checks that the ranks are in step, and the group usable.
func stillWorks(ctx context.Context, g *muster.Group) error {
	ones := slices.Repeat([]int32{1}, 3000)
	if err := muster.AllReduce(ctx, g, ones, ones, muster.Sum); err != nil {
		return fmt.Errorf("the next call: %w", err)
	}
	return equal(ones, slices.Repeat([]int32{int32(g.Size())}, 3000))
}

func says(err error, text string) error {
	if err == nil || !strings.Contains(err.Error(), text) {
		return fmt.Errorf("got error %q, want one with %q", fmt.Sprint(err), text)
	}
	return nil
}

// failsAs checks an error's type and text.
func failsAs[E error](err error, text string) error {
	if _, ok := errors.AsType[E](err); !ok {
		return fmt.Errorf("got error %q, want a %T", fmt.Sprint(err), *new(E))
	}
	return says(err, text)
}

// pick returns odd on one rank, and usual on the others.
func pick[T any](g *muster.Group, rank int, odd, usual T) T {
	if g.Rank() == rank {
		return odd
	}
	return usual
}

// interleaved is a hierarchy of up to three groups, unequal for most sizes.
func interleaved(ranks int) [][]int {
	groups := make([][]int, min(ranks, 2+ranks/5))
	for rank := range ranks {
		groups[rank%len(groups)] = append(groups[rank%len(groups)], rank)
	}
	return groups
}

// untouched returns memory that crashes the test if it is read, and costs nothing.
func untouched(t *testing.T, size int) []byte {
	memory, err := syscall.Mmap(-1, 0, size, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Munmap(memory) })
	return memory
}
