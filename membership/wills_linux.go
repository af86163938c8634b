package membership

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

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
	fd, err := unix.MemfdCreate(willName(w.self), unix.MFD_CLOEXEC)
	if err != nil {
		return
	}
	if err = unix.Ftruncate(fd, willSize); err == nil {
		w.own, err = unix.Mmap(fd, 0, willSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		_ = unix.Close(fd)
		return
	}
	word(w.own).Store(WillOf(nil))
	w.self.Pid, w.self.WillFd = int32(os.Getpid()), int32(fd)
}

func (w *Wills) isNear(m *messages.Member) bool { return m.Host == w.self.Host && m.Pid != 0 }

func (w *Wills) watch(m *messages.Member) {
	if !w.isNear(m) || w.others[m.Id] != nil {
		return
	}
	// The process id may mean another process here, so check what the descriptor is before opening it, and after.
	isWill := func(path string) bool {
		target, _ := os.Readlink(path)
		return target == "/memfd:"+willName(m)+" (deleted)"
	}
	path := fmt.Sprintf("/proc/%d/fd/%d", m.Pid, m.WillFd)
	if !isWill(path) {
		return
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(fd) }()
	if isWill(fmt.Sprint("/proc/self/fd/", fd)) {
		w.others[m.Id], _ = unix.Mmap(fd, 0, willSize, unix.PROT_READ, unix.MAP_SHARED)
	}
}

func (w *Wills) settle(view *messages.View) {
	if w.own != nil {
		word(w.own).Store(WillOf(view))
	}
	for id, memory := range w.others {
		if RankOf(view, id) < 0 && hasExited(id) {
			_ = unix.Munmap(memory)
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
		_ = errors.Join(unix.Munmap(w.own), unix.Close(int(w.self.WillFd)))
	}
	for _, memory := range w.others {
		_ = unix.Munmap(memory)
	}
	w.own, w.others = nil, nil
}
