package control_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/muster/muster/control"
	"github.com/muster/muster/messages"
)

var underRace bool

type group struct {
	*testing.T
	ctx   context.Context
	store *memoryStore
	ranks []*control.Collectives
}

// inGroup runs body on a fake clock, so that timeouts are exact and take no time.
func inGroup(t *testing.T, size int, body func(*group)) {
	synctest.Test(t, func(t *testing.T) {
		g := &group{T: t, ctx: t.Context(), store: &memoryStore{waiting: map[uint64]chan *messages.StoreReply{}}}
		for rank := range size {
			c, err := control.New(g.store, rank, size)
			g.ok(err)
			g.ranks = append(g.ranks, c)
		}
		body(g)
	})
}

func (g *group) each(body func(rank int, c *control.Collectives)) {
	var running sync.WaitGroup
	for rank, c := range g.ranks {
		running.Go(func() { body(rank, c) })
	}
	running.Wait()
}

func (g *group) ok(err error) {
	if err != nil {
		g.Helper()
		g.Error(err)
	}
}

func (g *group) fails(err, kind error, text string) {
	g.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		g.Errorf("got %v, want %q with %q", err, kind, text)
	}
}

func (g *group) requireEmptyStore() {
	g.Helper()
	g.each(func(_ int, c *control.Collectives) { g.ok(c.Flush(g.ctx)) })
	if count := g.store.keyCount(); count != 0 {
		g.Errorf("%d keys are left", count)
	}
}

func errorOf[T any](_ T, err error) error { return err }
