package transport

import (
	"crypto/tls"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

// stagingSize is how much is read ahead. Small frames come whole within it, and a large
// one is read straight to where it is wanted.
const stagingSize = 8 << 10

// socket carries a link over TCP.
type socket struct {
	link   *link
	fd     int
	stream stream

	headers [maxBuffers / 2][messages.HeaderSize]byte
	buffers [][]byte
	started int    // bytes written of the frame at the head of the queue
	orphan  []byte // the rest of a recalled frame
	blocked bool   // waiting for room
	broken  bool   // a write failed; what the peer sent can still be read

	staging  []byte
	arriving *packet
	got      int  // bytes of the arriving payload that are in place
	more     bool // there may be bytes that poll(2) cannot see
}

func newSocket(conn *Conn) (carrier, error) {
	local := withinHost(conn.socket)
	fd, err := detach(conn.socket)
	if err != nil {
		return nil, err
	}
	if local {
		stopPacing(fd)
	} else {
		noticeCuts(fd)
	}
	bare := &plain{fd}
	s := &socket{fd: fd, stream: bare, staging: make([]byte, 0, stagingSize), more: true}
	if conn.wire != nil {
		conn.wire.socket = bare
		s.stream = &encrypted{conn.wire, conn.Conn.(*tls.Conn)}
	}
	return s, nil
}

func (s *socket) start(l *link) {
	s.link = l
	l.network.sockets = append(l.network.sockets, s)
}

func (s *socket) close() {
	if s.link != nil {
		s.link.network.removeSocket(s)
	}
	_ = unix.Close(s.fd)
}

func (s *socket) pollFd() unix.PollFd {
	fd := unix.PollFd{Fd: int32(s.fd), Events: unix.POLLIN}
	if s.blocked {
		fd.Events |= unix.POLLOUT
	}
	return fd
}

func (s *socket) queued() {
	if !s.blocked {
		s.link.markDirty()
	}
}

func (s *socket) flush() { s.write() }

// write reports whether any bytes went.
func (s *socket) write() (moved bool) {
	var err error
	for !s.broken && err == nil && (len(s.orphan) > 0 || s.link.queue.Len() > 0) {
		var n int
		n, err = s.stream.write(s.gather())
		clear(s.buffers) // They are the caller's.
		s.advance(n)
		moved = moved || n > 0
	}
	if err == nil && !s.broken {
		err = s.stream.drain()
	}
	s.blocked = wouldBlock(err)
	s.broken = s.broken || err != nil && !s.blocked
	return moved
}

// gather lists the bytes that are next in line.
func (s *socket) gather() [][]byte {
	s.buffers = s.buffers[:0]
	if len(s.orphan) > 0 {
		s.buffers = append(s.buffers, s.orphan)
		return s.buffers
	}
	skip := s.started
	for i := range min(s.link.queue.Len(), len(s.headers)) {
		f := *s.link.queue.At(i)
		f.Encode(&s.headers[i])
		for _, part := range [...][]byte{s.headers[i][:], f.Bytes()} {
			if skip < len(part) {
				s.buffers = append(s.buffers, part[skip:])
			}
			skip = max(0, skip-len(part))
		}
	}
	return s.buffers
}

func (s *socket) advance(n int) {
	if len(s.orphan) > 0 {
		s.orphan = s.orphan[n:]
		return
	}
	for s.started += n; s.link.queue.Len() > 0; {
		size := messages.HeaderSize + int((*s.link.queue.At(0)).Length)
		if s.started < size {
			return
		}
		s.started -= size
		s.link.network.traffic += size
		s.link.giveBack(s.link.queue.Pop(), env.Written)
	}
}

func (s *socket) recall() bool {
	if s.started == 0 {
		return false
	}
	f := *s.link.queue.At(0)
	f.Encode(&s.headers[0])
	s.orphan, s.started = slices.Concat(s.headers[0][:], f.Bytes())[s.started:], 0
	return true
}

// read makes one read, and reports whether anything came of it.
func (s *socket) read() bool {
	s.buffers = s.buffers[:0]
	missing := 0
	if s.arriving != nil {
		rest := s.destination()[s.got:]
		s.buffers, missing = append(s.buffers, rest), len(rest)
	}
	room := s.staging[len(s.staging):cap(s.staging)]
	s.buffers = append(s.buffers, room)
	n, err := s.stream.read(s.buffers)
	clear(s.buffers)
	s.more = n == missing+len(room)
	if wouldBlock(err) {
		return false
	}
	if n == 0 && err == nil {
		err = errHungUp
	}
	if err == nil {
		err = s.take(n, missing)
	}
	if err != nil {
		s.link.Close(err)
	}
	return true
}

// destination returns where the arriving payload goes, with its first bytes in place.
func (s *socket) destination() []byte {
	p := s.arriving
	switch {
	case p.own != nil:
	case p.Landing != nil:
		p.Payload = p.Landing
	default:
		p.keep(nil)
	}
	if len(s.staging) > 0 {
		s.got, s.staging = copy(p.Payload, s.staging), s.staging[:0]
	}
	return p.Payload
}

// take accounts for n new bytes, of which the first complete the arriving payload.
func (s *socket) take(n, missing int) error {
	if s.arriving != nil {
		if s.got += n; n < missing {
			return nil
		}
		s.link.handler.Received(&s.arriving.Packet)
		s.arriving, s.got = nil, 0
	}
	data := s.staging[:len(s.staging)+n-missing]
	for len(data) >= messages.HeaderSize && s.arriving == nil {
		p := s.link.newPacket()
		if err := p.Decode((*[messages.HeaderSize]byte)(data)); err != nil {
			return err
		}
		if data = data[messages.HeaderSize:]; len(data) < int(p.Length) {
			s.arriving = p
			s.link.handler.Arriving(&p.Packet)
		} else {
			p.keep(data)
			data = data[p.Length:]
			s.link.handler.Received(&p.Packet)
		}
	}
	s.staging = s.staging[:copy(s.staging[:len(data)], data)]
	return nil
}
