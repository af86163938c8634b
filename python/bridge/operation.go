//go:build cgo

package main

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/muster/muster"
)

var operations, groups sync.Map

// operation is a call, which work follows, or else a function on a goroutine.
type operation struct {
	cancel    context.CancelCauseFunc
	stopTimer context.CancelFunc
	work      muster.Work
	stats     *muster.Stats // for a receive from any source

	done      chan struct{}
	listening chan string
	err       error
	outcome   outcome
}

type outcome struct {
	Kind  string `json:"kind,omitempty"`
	Error string `json:"error,omitempty"`
	// Ranks are those that an error names, or else the sender of what was received.
	Ranks []int `json:"ranks,omitempty"`
	// Addresses are those of a new group's members.
	Addresses []string `json:"addresses,omitempty"`
}

func operationOf(id int64) *operation {
	stored, _ := operations.Load(id)
	o, _ := stored.(*operation)
	return o
}

func groupOf(id int64) *muster.Group {
	stored, _ := groups.Load(id)
	g, _ := stored.(*muster.Group)
	return g
}

func begin(id int64, timeout time.Duration) (*operation, context.Context) {
	ctx, cancel := context.WithCancelCause(context.Background())
	ctx, stopTimer := context.WithTimeout(ctx, timeout)
	o := &operation{cancel: cancel, stopTimer: stopTimer}
	operations.Store(id, o)
	return o, ctx
}

func (o *operation) inBackground(f func() error) {
	o.done = make(chan struct{})
	go func() {
		defer close(o.done)
		o.err = f()
	}()
}

func makeGroup(id int64, timeout float64, listening chan string, form func(context.Context) (*muster.Group, error)) {
	o, ctx := begin(id, seconds(timeout))
	o.listening = listening
	o.inBackground(func() error {
		g, err := form(ctx)
		if err == nil {
			groups.Store(id, g)
			for _, m := range g.View().Members {
				o.outcome.Addresses = append(o.outcome.Addresses, m.Address)
			}
		}
		return err
	})
}

func (o *operation) waitFor(limit time.Duration) bool {
	if o.done == nil {
		return o.work.WaitFor(limit)
	}
	select {
	case <-o.done:
		return true
	case <-time.After(limit):
		return false
	}
}

func (o *operation) finish() string {
	o.stopTimer()
	if o.done == nil && o.err == nil {
		o.err = o.work.Wait()
	}
	switch {
	case o.err != nil:
		o.outcome.Kind, o.outcome.Ranks = classify(o.err)
		o.outcome.Error = o.err.Error()
	case o.stats != nil:
		o.outcome.Ranks = []int{o.stats.Peer}
	case o.outcome.Addresses == nil:
		return ""
	}
	text, _ := json.Marshal(o.outcome) // Strings and numbers cannot fail.
	return string(text)
}

func classify(err error) (kind string, ranks []int) {
	if e, ok := errors.AsType[*muster.MismatchError](err); ok {
		return "mismatch", e.Ranks
	}
	if e, ok := errors.AsType[*muster.PeerLostError](err); ok {
		return "lost", e.Ranks
	}
	if e, ok := errors.AsType[*muster.TimeoutError](err); ok {
		return "timeout", e.Missing
	}
	if e, ok := errors.AsType[*muster.AbortError](err); ok {
		return "abort", []int{e.Rank}
	}
	return "", nil
}
