package host

import (
	"crypto/rand"
	"net"
	"strings"
	"time"
)

// JoinState is how far a process has got with Join. Its launcher cannot tell that from the outside.
type JoinState byte

// A process that makes no use of Muster stays NotJoining.
const (
	NotJoining JoinState = iota
	Joining
	Joined
	TooLate
)

// JoinBox is where one process reports to its launcher.
type JoinBox struct {
	conn  *net.UDPConn
	token string
	state JoinState
}

// OpenJoinBox listens on loopback.
func OpenJoinBox() (*JoinBox, error) {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback()})
	if err != nil {
		return nil, err
	}
	return &JoinBox{conn: conn, token: rand.Text()}, nil
}

// Name is what the process gives to ReportJoin.
func (b *JoinBox) Name() string { return b.token + "@" + b.conn.LocalAddr().String() }

// State returns the last report.
func (b *JoinBox) State() JoinState {
	// An empty packet queues behind the reports, so the reads end without a wait.
	_, _ = b.conn.WriteTo(nil, b.conn.LocalAddr())
	_ = b.conn.SetReadDeadline(time.Now().Add(time.Second))
	for packet := make([]byte, len(b.token)+1); ; {
		size, err := b.conn.Read(packet)
		if size == 0 || err != nil {
			return b.state
		}
		if string(packet[1:size]) == b.token {
			b.state = JoinState(packet[0])
		}
	}
}

// Close stops listening.
func (b *JoinBox) Close() { _ = b.conn.Close() }

// ReportJoin does nothing if name is empty.
func ReportJoin(name string, state JoinState) {
	if token, address, ok := strings.Cut(name, "@"); ok {
		if conn, err := net.Dial("udp", address); err == nil {
			_, _ = conn.Write(append([]byte{byte(state)}, token...))
			_ = conn.Close()
		}
	}
}
