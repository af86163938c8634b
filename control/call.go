package control

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// diagnosisTimeout is how long past its deadline a call may take to learn who is missing.
const diagnosisTimeout = 80 * time.Millisecond

// unknownRank stands for a root that has yet to show itself.
const unknownRank = -1

var errForeignValue = fmt.Errorf("%w: the store holds a value that does not belong to this call", ErrConflict)

// A call is one rank's side of one collective.
type call struct {
	*Collectives
	ctx  context.Context
	kind kind
	stem stem

	awaitedKeys  []string
	awaitedRanks []int // who writes each of awaitedKeys
	moved        int   // bytes written and read
	duplicate    bool  // another caller has this rank, and only it can say when the rank is done
}

// run wraps body in what every call needs: the checks on its key, a deadline, and cleaning up.
func run[T any](ctx context.Context, c *Collectives, k kind, key string, body func(*call) (T, error)) (T, error) {
	var none T
	if len(key) > MaxKeySize {
		return none, fmt.Errorf("control: %v %.48q…: %w: the key has %d bytes, and the limit is %d", k, key, ErrInvalid, len(key), MaxKeySize)
	}
	if !c.used.add(key) {
		return none, fmt.Errorf("control: %v %q: %w", k, key, ErrKeyReused)
	}
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	start := time.Now()
	current := &call{Collectives: c, ctx: ctx, kind: k, stem: stemOf(key)}
	defer current.finish()

	result, err := body(current)
	switch {
	case err == nil:
		return result, nil
	case errors.Is(err, context.DeadlineExceeded):
		timeout := &TimeoutError{Call: k.String(), Key: key, After: time.Since(start)}
		current.diagnose(timeout)
		return none, timeout
	default:
		return none, fmt.Errorf("control: %v %q: %w", k, key, err)
	}
}

func withDefaultTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, DefaultTimeout)
}

func (c *call) finish() {
	if !c.duplicate {
		c.sweeper.add(c.ctx, c.stem, c.moved)
	}
}

func (c *call) encode(payload []byte) []byte {
	c.moved += len(payload)
	return entry{c.kind, c.rank, payload}.encode()
}

func (c *call) decode(encoded []byte) (entry, error) {
	e, ok := decodeEntry(encoded)
	if !ok {
		return e, errForeignValue
	}
	if e.kind != c.kind {
		return e, fmt.Errorf("%w: rank %d called %v with this key", ErrConflict, e.author, e.kind)
	}
	c.moved += len(e.payload)
	return e, nil
}

// claim writes a key that nobody else may have written.
func (c *call) claim(key string, payload []byte) error {
	held, swapped, err := c.store.CompareAndSet(c.ctx, key, nil, c.encode(payload))
	if err != nil || swapped {
		return err
	}
	rival, err := c.decode(held)
	if !errors.Is(err, errForeignValue) && rival.author == c.rank {
		c.duplicate = true
		return fmt.Errorf("%w: another caller is also rank %d", ErrConflict, c.rank)
	}
	if err != nil {
		return err
	}
	return fmt.Errorf("%w: ranks %d and %d both act as the root", ErrConflict, rival.author, c.rank)
}

// expect names the keys that await will read. It comes before any request, so
// that a timeout can list the missing ranks whichever request it cuts short.
func (c *call) expect(keys []string, authors []int) {
	c.awaitedKeys, c.awaitedRanks = keys, authors
}

func (c *call) await() ([]entry, error) {
	if len(c.awaitedKeys) == 0 {
		return nil, nil
	}
	values, err := c.store.MultiGet(c.ctx, c.awaitedKeys...)
	if err != nil {
		return nil, err
	}
	entries := make([]entry, len(values))
	for i, value := range values {
		if entries[i], err = c.decode(value); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func (c *call) diagnose(timeout *TimeoutError) {
	if len(c.awaitedKeys) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), diagnosisTimeout)
	defer cancel()
	present, err := c.store.Check(ctx, c.awaitedKeys...)
	if err != nil {
		return
	}
	for i, rank := range c.awaitedRanks {
		switch {
		case present[i]:
		case rank == unknownRank:
			timeout.noSender = true
		default:
			timeout.Missing = append(timeout.Missing, rank)
		}
	}
}
