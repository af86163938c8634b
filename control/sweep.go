package control

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// sweepDelay is how long a finished call waits for others to share its sweep.
	sweepDelay = 20 * time.Millisecond
	// sweepKeys and sweepBytes start a sweep early, so that fast callers cannot outrun the sweeper.
	sweepKeys  = 2048
	sweepBytes = 4 << 20
	// maxRetained bounds the calls kept for another try while the store fails.
	maxRetained = 1 << 16
)

// Flush frees the keys of this rank's finished calls now, which otherwise happens in the background.
// Once every rank has made a call and then flushed, the store holds nothing of that call.
func (c *Collectives) Flush(ctx context.Context) error {
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	if err := c.sweeper.flush(ctx); err != nil {
		return fmt.Errorf("control: freeing the keys of finished calls: %w", err)
	}
	return nil
}

// A sweeper frees the keys of finished calls in batches, which keeps that work out of each call's
// round trips. A rank marks itself done with a call and then looks for the others' marks, so the last
// to mark always sees them all, and deletes the call. It has no goroutine while there is nothing to free.
type sweeper struct {
	store      Store
	rank, size int

	sweeping sync.Mutex // held for a whole sweep, so that a flush also waits for the one before

	mu        sync.Mutex
	finished  []stem
	bytes     int // moved by the finished calls
	scheduled bool
}

func (s *sweeper) add(ctx context.Context, call stem, bytes int) {
	s.mu.Lock()
	s.finished = append(s.finished, call)
	s.bytes += bytes
	due := len(s.finished) >= s.batchCount() || s.bytes >= sweepBytes
	if !s.scheduled {
		s.scheduled = true
		time.AfterFunc(sweepDelay, func() { _ = s.sweep() })
	}
	s.mu.Unlock()
	if due {
		_ = s.flush(ctx) // The call's result stands, and the next sweep tries again.
	}
}

func (s *sweeper) batchCount() int { return max(1, sweepKeys/s.size) }

// flush only waits under ctx. A sweep that was cut short could not tell whether its marks had landed.
func (s *sweeper) flush(ctx context.Context) error {
	result := make(chan error, 1)
	go func() { result <- s.sweep() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *sweeper) sweep() error {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	s.mu.Lock()
	calls := s.finished
	s.finished, s.bytes, s.scheduled = nil, 0, false
	s.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), DefaultTimeout)
	defer cancel()
	for len(calls) > 0 {
		count := min(len(calls), s.batchCount())
		if err := s.free(ctx, calls[:count]); err != nil {
			s.mu.Lock()
			s.finished = append(calls[:min(len(calls), maxRetained)], s.finished...)
			s.mu.Unlock()
			return err
		}
		calls = calls[count:]
	}
	return nil
}

func (s *sweeper) free(ctx context.Context, calls []stem) error {
	own, all := make([]string, len(calls)), make([]string, 0, len(calls)*s.size)
	for i, call := range calls {
		for rank := range s.size {
			all = append(all, call.done(rank))
		}
		own[i] = all[i*s.size+s.rank]
	}
	if err := s.store.MultiSet(ctx, own, make([][]byte, len(own))); err != nil {
		return err
	}
	marked, err := s.store.Check(ctx, all...)
	if err != nil {
		return err
	}
	var unused []string
	for i, call := range calls {
		if slices.Contains(marked[i*s.size:][:s.size], false) {
			continue
		}
		unused = append(unused, call.root())
		for rank := range s.size {
			unused = append(unused, call.part(rank), all[i*s.size+rank])
		}
	}
	if len(unused) > 0 {
		_, err = s.store.Delete(ctx, unused...)
	}
	return err
}
