//go:build !linux

package transport

import (
	"runtime"

	"golang.org/x/sys/unix"
)

func yield() { runtime.Gosched() }

// pollNow reports whether any descriptor is ready.
func pollNow(fds []unix.PollFd) bool {
	n, _ := unix.Poll(fds, 0)
	return n > 0
}

func (s *plain) read(buffers [][]byte) (int, error) {
	n, err := unix.Readv(s.fd, buffers)
	return max(n, 0), err
}

func (s *plain) write(buffers [][]byte) (int, error) {
	n, err := unix.Writev(s.fd, buffers)
	return max(n, 0), err
}

func leaveCore()     {}
func stopPacing(int) {}
func noticeCuts(int) {}
