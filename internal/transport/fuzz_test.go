package transport

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

// script is a connection that plays bytes back, and discards what is written to it.
type script struct {
	net.Conn
	io.Reader
}

func (s script) Read(b []byte) (int, error) { return s.Reader.Read(b) }
func (script) Write(b []byte) (int, error)  { return len(b), nil }
func (script) RemoteAddr() net.Addr         { return &net.UnixAddr{} }
func (script) Close() error                 { return nil }

// FuzzHandshake plays any bytes to both sides. With no knowledge of the secret, neither may succeed.
func FuzzHandshake(f *testing.F) {
	keys, err := DeriveKeys("a secret for the tests", "")
	if err != nil {
		f.Fatal(err)
	}
	e := NewEndpoint(Identity{ID: "self", Size: 2, Keys: keys, Log: slog.New(slog.DiscardHandler)})
	for _, secure := range []bool{false, true} {
		var seed bytes.Buffer
		body, _ := proto.Marshal(&messages.Introduction{Purpose: messages.Introduction_CLIENT, Size: 2})
		_, _ = protodelim.MarshalTo(&seed, &messages.Hello{WireVersion: WireVersion, Nonce: make([]byte, nonceSize), Tls: secure})
		_, _ = protodelim.MarshalTo(&seed, &messages.Signed{Body: body, Mac: make([]byte, 32)})
		f.Add(seed.Bytes())
	}
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, _, err := e.admit(script{Reader: bytes.NewReader(data)}); err == nil {
			t.Fatal("the listener let a stranger in")
		}
		if _, err := e.introduce(script{Reader: bytes.NewReader(data)}, &messages.Introduction{}); err == nil {
			t.Fatal("the dialer trusted a stranger")
		}
	})
}

// trickle is a stream that gives a few bytes to each read.
type trickle struct {
	plain
	data []byte
	step int
}

func (s *trickle) read(buffers [][]byte) (total int, err error) {
	for _, b := range buffers {
		n := copy(b[:min(len(b), s.step-total)], s.data)
		s.data, total = s.data[n:], total+n
	}
	return total, nil
}

// recorder encodes again what a link gives it. It has every second payload land in memory of its own.
type recorder struct {
	env.LinkHandler
	wire     []byte
	arrivals int
}

func (r *recorder) Arriving(p *env.Packet) {
	if r.arrivals++; r.arrivals%2 == 0 {
		p.Landing = make([]byte, p.Length)
	}
}

func (r *recorder) Received(p *env.Packet) {
	r.wire = append(r.wire, frame(p.Header, p.Payload)...)
	p.Release()
}

func (*recorder) Released(*env.Packet) {}
func (*recorder) Closed(error)         {}

func frame(h messages.Header, payload []byte) []byte {
	var header [messages.HeaderSize]byte
	h.Length = uint32(len(payload))
	h.Encode(&header)
	return slices.Concat(header[:], payload)
}

// FuzzFrames feeds a link any bytes, cut in any way. It must deliver exactly the whole frames that they start with.
func FuzzFrames(f *testing.F) {
	h := messages.Header{Kind: messages.Frame_CHUNK, To: 1}
	valid := slices.Concat(frame(h, nil), frame(h, []byte("abc")), frame(h, bytes.Repeat([]byte{7}, stagingSize+1)), frame(h, make([]byte, 100)))
	f.Add(valid, uint16(0))
	f.Add(valid, uint16(70))
	f.Add(valid[:300], uint16(9999))
	f.Fuzz(func(t *testing.T, data []byte, step uint16) {
		whole := 0
		for h := (messages.Header{}); len(data)-whole >= messages.HeaderSize; whole += messages.HeaderSize + int(h.Length) {
			if h.Decode((*[messages.HeaderSize]byte)(data[whole:])) != nil || len(data)-whole < messages.HeaderSize+int(h.Length) {
				break
			}
		}
		got := &recorder{}
		s := &socket{fd: -1, stream: &trickle{data: data, step: 1 + int(step)}, staging: make([]byte, 0, stagingSize)}
		l := &link{network: &Network{Poller: &Poller{}}, handler: got, carrier: s}
		for s.start(l); !l.closed; {
			s.read()
		}
		if !bytes.Equal(got.wire, data[:whole]) {
			t.Fatalf("delivered %d bytes of frames, want %d", len(got.wire), whole)
		}
	})
}
