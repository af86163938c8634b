// Package executor runs all of a rank's actors on whichever goroutine holds it.
package executor

import (
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/fifo"
)

// Executor is the queue behind the mailboxes of one rank. One queue for all keeps
// causal order: a message is handled before any that was sent after it.
// Only the holder of the executor may send to its actors.
type Executor struct {
	system fifo.Queue[delivery]
	// user is handled up to next. Unlike a fifo.Queue, it is cheap enough for every message of every call.
	user []delivery
	next int
}

type delivery struct {
	to      *mailbox
	message any
}

// Panic is the reason that a supervisor is given for a child's panic.
type Panic struct {
	Value any
	Stack []byte
}

func (p *Panic) Error() string { return fmt.Sprintf("panic: %q", fmt.Sprint(p.Value)) }

// Mailbox is an actor.MailboxProducer.
func (e *Executor) Mailbox() actor.Mailbox { return &mailbox{executor: e} }

// Idle reports whether no message is waiting.
func (e *Executor) Idle() bool { return e.next == len(e.user) && e.system.Len() == 0 }

// Drain handles messages until none is left.
func (e *Executor) Drain() {
	for !e.Idle() {
		e.drainUntilPanic()
	}
}

func (e *Executor) drainUntilPanic() {
	var current delivery
	defer func() {
		if current.to == nil {
			return
		}
		if value := recover(); value != nil {
			current.to.invoker.EscalateFailure(&Panic{value, debug.Stack()}, current.message)
		}
	}()
	for {
		switch {
		case e.system.Len() > 0:
			current = e.system.Pop()
			current.to.handleSystem(current.message)
		case e.next < len(e.user):
			slot := &e.user[e.next]
			current, slot.message = *slot, nil
			if e.next++; current.to.suspended {
				current.to.held = append(current.to.held, current)
			} else {
				current.to.invoker.InvokeUserMessage(current.message)
			}
		default:
			e.user, e.next, current.to = e.user[:0], 0, nil
			return
		}
	}
}

type mailbox struct {
	executor  *Executor
	invoker   actor.MessageInvoker
	suspended bool
	held      []delivery // what came while suspended
}

func (m *mailbox) PostUserMessage(message any) {
	e := m.executor
	e.user = append(e.user, delivery{m, message})
}

func (m *mailbox) PostSystemMessage(message any) { m.executor.system.Push(delivery{m, message}) }
func (m *mailbox) Start()                        {}
func (m *mailbox) UserMessageCount() int         { return len(m.held) }

func (m *mailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	m.invoker = invoker
}

func (m *mailbox) handleSystem(message any) {
	switch message.(type) {
	case *actor.SuspendMailbox:
		m.suspended = true
	case *actor.ResumeMailbox:
		m.resume()
	default:
		m.invoker.InvokeSystemMessage(message)
	}
}

// resume puts the held messages back, ahead of everything that came later.
func (m *mailbox) resume() {
	e := m.executor
	e.user = slices.Insert(e.user, e.next, m.held...)
	m.suspended, m.held = false, nil
}
