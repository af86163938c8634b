package transport

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxBuffers is the most that one read or write takes.
const maxBuffers = 32

// stream is a byte stream that never blocks: it returns EAGAIN. Zero bytes read with
// no error is its end, and a short read means that nothing more is there for now.
type stream interface {
	read(buffers [][]byte) (int, error)
	write(buffers [][]byte) (int, error)
	// drain writes what the stream has taken and not yet passed on.
	drain() error
}

func wouldBlock(err error) bool { return err == unix.EAGAIN || err == unix.EINTR }

// detach takes a socket away from Go's poller, which would wake a thread for every frame.
func detach(conn net.Conn) (fd int, err error) {
	defer func() { _ = conn.Close() }()
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return 0, err
	}
	gone := raw.Control(func(s uintptr) { fd, err = unix.FcntlInt(s, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(gone, err)
}

// plain is a bare socket.
type plain struct{ fd int }

func (*plain) drain() error { return nil }

// tlsWire is what crypto/tls reads and writes. After the handshake it stops
// blocking: reads fail with EAGAIN, which TLS can resume from, and writes collect.
type tlsWire struct {
	net.Conn
	socket     *plain // nil during the handshake
	ciphertext []byte
	sent       int
	one        [1][]byte
}

func (w *tlsWire) Read(b []byte) (int, error) {
	if w.socket == nil {
		return w.Conn.Read(b)
	}
	w.one[0] = b
	n, err := w.socket.read(w.one[:])
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (w *tlsWire) Write(b []byte) (int, error) {
	if w.socket == nil {
		return w.Conn.Write(b)
	}
	w.ciphertext = append(w.ciphertext, b...)
	return len(b), nil
}

func (w *tlsWire) drain() error {
	for w.sent < len(w.ciphertext) {
		w.one[0] = w.ciphertext[w.sent:]
		n, err := w.socket.write(w.one[:])
		if err != nil {
			return err
		}
		w.sent += n
	}
	w.ciphertext, w.sent = w.ciphertext[:0], 0
	return nil
}

// encrypted is a socket under TLS.
type encrypted struct {
	*tlsWire
	conn *tls.Conn
}

// maxCiphertext bounds what is encrypted ahead of the socket.
const maxCiphertext = 256 << 10

func (s *encrypted) read(buffers [][]byte) (total int, err error) {
	for _, b := range buffers {
		for len(b) > 0 && err == nil {
			var n int
			n, err = s.conn.Read(b)
			b, total = b[n:], total+n
		}
	}
	if total > 0 || err == io.EOF {
		return total, nil // A lasting error comes again on the next read.
	}
	return 0, err
}

func (s *encrypted) write(buffers [][]byte) (total int, err error) {
	if err := s.drain(); err != nil {
		return 0, err
	}
	for _, b := range buffers {
		n, err := s.conn.Write(b[:min(len(b), maxCiphertext)])
		if total += n; err != nil || n < len(b) || total >= maxCiphertext {
			return total, err
		}
	}
	return total, nil
}
