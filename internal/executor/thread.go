package executor

import (
	"runtime"
	"slices"
	"time"

	"github.com/muster/muster/internal/env"
)

// longestDoze bounds the pause between polls once nothing has finished for spinFor.
const longestDoze = 4 * time.Millisecond

// thread is the real env.Thread: a goroutine that is locked to its OS thread.
type thread struct {
	loop  *Loop
	inbox inbox
	wake  chan struct{}
	ended chan struct{}
	// tasks is used on the thread.
	tasks []task
}

type task struct {
	try  func() bool
	done func()
}

// NewThread starts a thread whose results come back to the loop.
func (l *Loop) NewThread() env.Thread {
	t := &thread{loop: l, wake: make(chan struct{}, 1), ended: make(chan struct{})}
	go t.run()
	return t
}

func (t *thread) post(f func()) {
	t.inbox.put(f)
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

func (t *thread) Poll(try func() bool, done func()) {
	t.post(func() { t.tasks = append(t.tasks, task{try, done}) })
}

func (t *thread) Close(last func()) {
	t.post(func() {
		t.inbox.close()
		for len(t.tasks) > 0 {
			t.poll()
		}
		last()
	})
	<-t.ended
}

func (t *thread) run() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(t.ended)
	for lively := time.Now(); !t.inbox.closed.Load(); {
		moved := t.inbox.full.Load()
		if moved {
			for _, f := range t.inbox.take() {
				f()
			}
		}
		switch quiet := time.Since(lively); {
		case t.poll() || moved:
			lively = time.Now()
		case quiet < lingerFor || quiet < spinFor && len(t.tasks) > 0:
			runtime.Gosched()
		case len(t.tasks) == 0:
			<-t.wake
		default:
			select {
			case <-t.wake:
			case <-time.After(min(quiet/4, longestDoze)):
			}
		}
	}
}

func (t *thread) poll() (finished bool) {
	t.tasks = slices.DeleteFunc(t.tasks, func(k task) bool {
		if !k.try() {
			return false
		}
		finished = true
		t.loop.Post(k.done)
		return true
	})
	return finished
}
