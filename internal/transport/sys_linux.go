package transport

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls here cannot block, so they skip the Go scheduler.

func yield() { _, _, _ = syscall.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// pollNow reports whether any descriptor is ready.
func pollNow(fds []unix.PollFd) bool {
	var now unix.Timespec
	n, _, errno := syscall.RawSyscall6(unix.SYS_PPOLL,
		uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)), uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return errno == 0 && n > 0
}

func (s *plain) read(buffers [][]byte) (int, error) { return s.transfer(unix.SYS_RECVMSG, buffers, 0) }

func (s *plain) write(buffers [][]byte) (int, error) {
	return s.transfer(unix.SYS_SENDMSG, buffers, unix.MSG_NOSIGNAL)
}

func (s *plain) transfer(call uintptr, buffers [][]byte, flags uintptr) (int, error) {
	var vectors [maxBuffers]unix.Iovec
	for i, b := range buffers {
		vectors[i].Base = unsafe.SliceData(b)
		vectors[i].SetLen(len(b))
	}
	message := unix.Msghdr{Iov: &vectors[0]}
	message.SetIovlen(len(buffers))
	n, _, errno := syscall.RawSyscall(call, uintptr(s.fd), uintptr(unsafe.Pointer(&message)), flags)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// stopPacing picks Reno, which every kernel has. Where BBR is the default, it holds bursts
// back with timers, to spare a network that traffic within a host never touches.
func stopPacing(fd int) {
	_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MAX_PACING_RATE, -1)
}

// noticeCuts has the kernel close a connection that has been cut off for 10 s, idle or not.
// Gossip cannot see a cut between two members that both reach the others.
func noticeCuts(fd int) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 3)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 1)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, 10_000)
}
