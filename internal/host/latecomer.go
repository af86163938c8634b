package host

import (
	"crypto/rand"
	"net"
	"strings"
	"time"
)

// LateBox is where one process tells its launcher that the group had ended before it could
// join. The exit status cannot say so, since that is the program's to choose.
type LateBox struct {
	conn  *net.UDPConn
	token string
}

// OpenLateBox listens on loopback.
func OpenLateBox() (*LateBox, error) {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback()})
	if err != nil {
		return nil, err
	}
	return &LateBox{conn, rand.Text()}, nil
}

// Name is what the process gives to ReportLate.
func (b *LateBox) Name() string { return b.token + "@" + b.conn.LocalAddr().String() }

// Close says whether the process, which must have exited, reported that it was late.
func (b *LateBox) Close() (late bool) {
	defer func() { _ = b.conn.Close() }()
	// An empty packet queues behind any report, so the reads end without a wait.
	_, _ = b.conn.WriteTo(nil, b.conn.LocalAddr())
	_ = b.conn.SetReadDeadline(time.Now().Add(time.Second))
	for packet := make([]byte, len(b.token)+1); ; {
		size, err := b.conn.Read(packet)
		if late = string(packet[:size]) == b.token; late || size == 0 || err != nil {
			return late
		}
	}
}

// ReportLate does nothing if name is empty. A report that is lost makes the process count as failed.
func ReportLate(name string) {
	if token, address, ok := strings.Cut(name, "@"); ok {
		if conn, err := net.Dial("udp", address); err == nil {
			_, _ = conn.Write([]byte(token))
			_ = conn.Close()
		}
	}
}
