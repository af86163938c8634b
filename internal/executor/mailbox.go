// Package executor runs all of a rank's actors on whichever goroutine holds it.
package executor

import (
	"fmt"
	"runtime/debug"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/fifo"
)

// Executor is the queue behind the mailboxes of one rank. One queue for all keeps
// causal order: a message is handled before any that was sent after it.
// Only the holder of the executor may send to its actors.
type Executor struct {
	system, user fifo.Queue[delivery]
	current      delivery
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
func (e *Executor) Idle() bool { return e.user.Len() == 0 && e.system.Len() == 0 }

// Drain handles messages until none is left.
func (e *Executor) Drain() {
	for !e.Idle() {
		e.drainUntilPanic()
	}
}

func (e *Executor) drainUntilPanic() {
	defer func() {
		if value := recover(); value != nil {
			e.current.to.invoker.EscalateFailure(&Panic{value, debug.Stack()}, e.current.message)
		}
	}()
	for {
		switch {
		case e.system.Len() > 0:
			e.current = e.system.Pop()
			e.current.to.handleSystem(e.current.message)
		case e.user.Len() > 0:
			d := e.user.Pop()
			if e.current = d; d.to.suspended {
				d.to.held = append(d.to.held, d)
			} else {
				d.to.invoker.InvokeUserMessage(d.message)
			}
		default:
			e.current = delivery{}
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

func (m *mailbox) PostUserMessage(message any)   { m.executor.user.Push(delivery{m, message}) }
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
	queue := &m.executor.user
	later := queue.Len()
	for _, d := range m.held {
		queue.Push(d)
	}
	for range later {
		queue.Push(queue.Pop())
	}
	m.suspended, m.held = false, nil
}
