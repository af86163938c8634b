// Package shell is what `muster call` and `muster status` do, apart from their flags.
package shell

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/muster/muster/client"
)

// A script may start a node and call it at once, so a refused connection is tried again.
const (
	redialFor   = 3 * time.Second
	redialEvery = 25 * time.Millisecond
)

// dial connects to a member.
func dial(ctx context.Context, config client.Config) (*client.Client, error) {
	for start := time.Now(); ; {
		c, err := client.Dial(ctx, config)
		if !errors.Is(err, syscall.ECONNREFUSED) {
			return c, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(redialEvery):
		}
		if ctx.Err() != nil || time.Since(start) > redialFor {
			return nil, fmt.Errorf("%w; start a node, or name one with --node", err)
		}
	}
}

// within is context.WithTimeout, where zero is no limit.
func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %v", timeout))
}
