package sim

import (
	"runtime"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/executor"
)

// mailboxes wraps every actor of a process but the first, its guardian, which nothing supervises.
func (p *process) mailboxes() actor.MailboxProducer {
	guardian := true
	return func() actor.Mailbox {
		m := &mailbox{Mailbox: p.executor.Mailbox(), process: p, supervised: !guardian}
		guardian = false
		return m
	}
}

// mailbox stands between the executor and an actor, to make the actor panic and to see whether it does so by itself.
type mailbox struct {
	actor.Mailbox
	actor.MessageInvoker
	process    *process
	supervised bool
}

func (m *mailbox) RegisterHandlers(invoker actor.MessageInvoker, dispatcher actor.Dispatcher) {
	m.MessageInvoker = invoker
	m.Mailbox.RegisterHandlers(m, dispatcher)
}

func (m *mailbox) InvokeUserMessage(message any) {
	m.MessageInvoker.InvokeUserMessage(message)
	if _, last := message.(*actor.PoisonPill); m.process.panicsDue > 0 && m.supervised && !last && m.process.oneIn(3) {
		m.process.panicsDue--
		m.process.announce("an actor panics after a %T", message)
		panic("injected by the simulator")
	}
}

func (m *mailbox) EscalateFailure(reason, message any) {
	cause := reason.(*executor.Panic)
	if _, bug := cause.Value.(runtime.Error); bug || !m.supervised {
		m.process.violate("an actor of process %d broke over a %T: %v\n%s", m.process.index, message, cause.Value, cause.Stack)
	}
	m.MessageInvoker.EscalateFailure(reason, message)
}
