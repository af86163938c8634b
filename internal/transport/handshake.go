package transport

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/messages"
)

const (
	// WireVersion changes whenever members of two releases could misread each other.
	WireVersion = 1

	maxHandshakeMessage = 4 << 10
	nonceSize           = 32
)

// Refusal is a handshake that failed for a reason that trying again cannot change.
type Refusal string

func (r Refusal) Error() string { return string(r) }

const errSecret = Refusal("it has another secret")

var errCrossed = errors.New("the peer dialed at the same moment")

// Conn is an authenticated connection.
type Conn struct {
	net.Conn // TLS, or else the socket
	socket   net.Conn
	wire     *tlsWire // beneath TLS, if that is on

	key, nonces []byte
}

func (c *Conn) send(m proto.Message) error {
	_, err := protodelim.MarshalTo(c, m)
	return err
}

func (c *Conn) receive(m proto.Message) error {
	return protodelim.UnmarshalOptions{MaxSize: maxHandshakeMessage}.UnmarshalFrom(unbuffered{c}, m)
}

// unbuffered never reads past a message, since frames may follow it at once.
type unbuffered struct{ io.Reader }

func (u unbuffered) ReadByte() (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(u, b[:])
	return b[0], err
}

func (c *Conn) mac(role string, body []byte) []byte {
	h := hmac.New(sha256.New, c.key)
	h.Write([]byte(role))
	h.Write(c.nonces)
	h.Write(body)
	return h.Sum(nil)
}

func (c *Conn) sendSigned(role string, m proto.Message) error {
	body, err := proto.Marshal(m)
	if err != nil {
		return err
	}
	return c.send(&messages.Signed{Body: body, Mac: c.mac(role, body)})
}

func (c *Conn) receiveSigned(role string, m proto.Message) error {
	var signed messages.Signed
	if err := c.receive(&signed); err != nil {
		return err
	}
	if !hmac.Equal(signed.Mac, c.mac(role, signed.Body)) {
		return errSecret
	}
	return proto.Unmarshal(signed.Body, m)
}

func (c *Conn) startTLS(keys *Keys, side func(net.Conn, *tls.Config) *tls.Conn) error {
	config, err := keys.tls()
	if err != nil {
		return err
	}
	c.wire = &tlsWire{Conn: c.socket}
	secure := side(c.wire, config)
	c.Conn = secure
	err = secure.Handshake()
	if _, stranger := errors.AsType[*tls.CertificateVerificationError](err); stranger {
		return errSecret
	}
	return err
}

// greet trades hellos, and returns the other side's. Neither waits for the other's first.
func (e *Endpoint) greet(c *Conn) (mine, theirs *messages.Hello, err error) {
	mine = &messages.Hello{WireVersion: WireVersion, Nonce: make([]byte, nonceSize), Tls: e.wantsTLS(c.socket)}
	theirs = &messages.Hello{}
	_, _ = rand.Read(mine.Nonce) // It never fails.
	if err := c.send(mine); err != nil {
		return nil, nil, err
	}
	if err := c.receive(theirs); err != nil {
		return nil, nil, fmt.Errorf("no greeting: %w", err)
	}
	if theirs.WireVersion != WireVersion {
		return nil, nil, Refusal(fmt.Sprintf("it speaks wire version %d, and this member speaks %d", theirs.WireVersion, WireVersion))
	}
	if len(theirs.Nonce) != nonceSize {
		return nil, nil, Refusal("it is not a Muster member")
	}
	return mine, theirs, nil
}

func (e *Endpoint) wantsTLS(socket net.Conn) bool {
	if _, isTCP := socket.RemoteAddr().(*net.TCPAddr); !isTCP {
		return false
	}
	return e.Encryption == EncryptAlways || e.Encryption == EncryptOffHost && !withinHost(socket)
}

// withinHost reports whether both ends of a TCP connection are on this host.
func withinHost(socket net.Conn) bool {
	remote := socket.RemoteAddr().(*net.TCPAddr).IP
	return remote.IsLoopback() || remote.Equal(socket.LocalAddr().(*net.TCPAddr).IP)
}

// open greets, and starts TLS if either side wants it.
func (e *Endpoint) open(socket net.Conn, dialed bool) (*Conn, error) {
	c := &Conn{Conn: socket, socket: socket, key: e.Keys.handshake}
	first, second, err := e.greet(c)
	if err != nil {
		return nil, err
	}
	side := tls.Client
	if !dialed {
		first, second, side = second, first, tls.Server
	}
	c.nonces = append(first.Nonce, second.Nonce...)
	if first.Tls || second.Tls {
		err = c.startTLS(e.Keys, side)
	}
	return c, err
}

const dialerRole, listenerRole = "dialer", "listener"

// introduce is the dialer's side of the handshake.
func (e *Endpoint) introduce(socket net.Conn, intro *messages.Introduction) (*Conn, error) {
	c, err := e.open(socket, true)
	if err != nil {
		return nil, err
	}
	intro.Job, intro.Launch, intro.Size, intro.MaxSize, intro.From = e.Job, e.Launch, int32(e.Size), int32(e.MaxSize), e.ID
	intro.Lineage, intro.Inviting = e.view.Load().GetLineage(), e.Inviting.Load()
	if err := c.sendSigned(dialerRole, intro); err != nil {
		return nil, err
	}
	var answer messages.Answer
	switch err := c.receiveSigned(listenerRole, &answer); {
	case err != nil:
		return nil, err
	case answer.Refusal != "":
		return nil, Refusal(answer.Refusal)
	case answer.Crossed:
		intro.Replaces = answer.Connected
		return nil, errCrossed
	case answer.Running:
		e.Running.Store(true)
	}
	return c, nil
}

// admit is the listener's side, up to the answer, which the caller sends.
func (e *Endpoint) admit(socket net.Conn) (*Conn, *messages.Introduction, error) {
	c, err := e.open(socket, false)
	if err != nil {
		return nil, nil, err
	}
	intro := &messages.Introduction{}
	if err := c.receiveSigned(dialerRole, intro); err != nil {
		// A stranger gets nothing that was made with the key.
		return nil, nil, errors.Join(err, c.send(&messages.Signed{}))
	}
	if refusal := e.objection(intro); refusal != "" {
		return nil, nil, errors.Join(Refusal(refusal), c.answer(&messages.Answer{Refusal: refusal}))
	}
	if intro.Lineage != 0 {
		e.Running.Store(true)
	}
	return c, intro, nil
}

func (c *Conn) answer(a *messages.Answer) error { return c.sendSigned(listenerRole, a) }

// objection is worded for the dialer.
func (e *Endpoint) objection(intro *messages.Introduction) string {
	switch {
	case intro.Purpose == messages.Introduction_CLIENT:
		return ""
	case intro.Launch != e.Launch:
		return "it was started by another launcher"
	case intro.Job != e.Job:
		return fmt.Sprintf("it belongs to job %q, and this member to %q", e.Job, intro.Job)
	case int(intro.Size) != e.Size:
		return fmt.Sprintf("its group has size %d, and this member was given size %d", e.Size, intro.Size)
	case intro.Purpose == messages.Introduction_FOUNDING:
		return e.objectionToFounding(intro)
	case e.onLink == nil: // A launcher introduces anyone.
		return ""
	case int(intro.MaxSize) != e.MaxSize:
		return fmt.Sprintf("its group has maximum size %d, and this member was given %d", e.MaxSize, intro.MaxSize)
	case intro.Purpose == messages.Introduction_GOSSIP:
		return e.objectionToGossip(intro)
	case intro.To != e.ID:
		return "another process has that address now"
	}
	return ""
}

func (e *Endpoint) objectionToGossip(intro *messages.Introduction) string {
	view := e.view.Load()
	// One that is in the view may not have heard so yet.
	expected := e.MaxSize > 0 || slices.ContainsFunc(view.GetMembers(), func(m *messages.Member) bool { return m.Id == intro.From })
	switch {
	case view == nil && intro.Lineage != 0 && !intro.Inviting:
		return "it has no view yet"
	case view != nil && intro.Lineage != view.Lineage && (intro.Lineage != 0 || !expected):
		return fmt.Sprintf("its group has its %d members already; it may be left over from an earlier job", e.Size)
	}
	return ""
}
