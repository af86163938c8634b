package membership

import (
	"errors"
	"net"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/memfd"
	"github.com/muster/muster/internal/transport"
	"github.com/muster/muster/messages"
)

// Wills keeps this member's will in a word of shared memory, and maps those of the others on
// its host, so that each outlasts its owner. It needs no link, and works with any transport.
// Where that is not allowed, as between containers, an exit comes with no will, and proves nothing.
type Wills struct {
	self   *messages.Member
	own    []byte
	others map[string][]byte
}

const willSize = 8

// NewWills is used on the executor, once there is one.
func NewWills(self *messages.Member) *Wills {
	return &Wills{self: self, others: make(map[string][]byte)}
}

func willName(m *messages.Member) string { return "muster-will-" + m.Id }

func word(memory []byte) *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer(&memory[0])) }

// Publish puts the will's place in the member's description. The member must be listening at its local address.
func (w *Wills) Publish() {
	own, fd, err := memfd.Create(willName(w.self), willSize)
	if err != nil {
		return
	}
	w.own = own
	word(w.own).Store(WillOf(nil))
	w.self.Pid, w.self.WillFd = int32(os.Getpid()), int32(fd)
}

func (w *Wills) isNear(m *messages.Member) bool { return m.Host == w.self.Host && m.Pid != 0 }

func (w *Wills) watch(m *messages.Member) {
	if w.isNear(m) && w.others[m.Id] == nil {
		if memory, err := memfd.Map(willName(m), int(m.Pid), int(m.WillFd)); err == nil {
			w.others[m.Id] = memory
		}
	}
}

func (w *Wills) settle(view *messages.View) {
	if w.own != nil {
		word(w.own).Store(WillOf(view))
	}
	for id, memory := range w.others {
		if RankOf(view, id) < 0 && hasExited(id) {
			memfd.Unmap(memory)
			delete(w.others, id)
		}
	}
	for _, m := range view.Members {
		w.watch(m)
	}
}

// hasExited asks the kernel, which queues a connection for a member that is only stopped or slow.
func hasExited(id string) bool {
	conn, err := net.Dial("unix", transport.LocalAddress(id))
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, unix.ECONNREFUSED)
}

func (w *Wills) read(m *messages.Member) (will uint64, exited bool) {
	if w.watch(m); !w.isNear(m) || !hasExited(m.Id) {
		return 0, false
	}
	if memory := w.others[m.Id]; memory != nil {
		will = word(memory).Load()
	}
	return will, true
}

// Close frees the memory here. Others keep what they have mapped.
func (w *Wills) Close() {
	if w.own != nil {
		_ = memfd.Free(w.own, int(w.self.WillFd))
	}
	for _, memory := range w.others {
		memfd.Unmap(memory)
	}
	w.own, w.others = nil, nil
}
