// Package parcel carries requests and replies between a client and a member. Their data
// goes through shared memory on one host, and in chunks otherwise.
package parcel

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/messages"
)

const (
	// MaxData is the most data in one request, or one response.
	MaxData = 4 << 30
	// maxParcel bounds a message without its data. The status of a large view is the longest.
	maxParcel = 64 << 20
	chunkSize = 1 << 20
	// stuckAfter is how long a write may stay blocked once its context has ended.
	stuckAfter = 100 * time.Millisecond
)

// ErrAbandoned says that the sender gave up partway through a parcel's data. The connection is still good.
var ErrAbandoned = errors.New("the sender gave up on the request")

// Conn is one end of a connection. Any goroutine may send, and one may receive.
type Conn struct {
	conn net.Conn
	in   *bufio.Reader
	// turn is held while writing.
	turn    chan struct{}
	regions *regions // nil unless both ends are on one host
	close   func()
}

// New takes over an authenticated connection.
func New(conn net.Conn) *Conn {
	c := &Conn{conn: conn, turn: make(chan struct{}, 1)}
	var source io.Reader = conn
	if local, ok := conn.(*net.UnixConn); ok {
		c.regions = newRegions(local)
		source = c.regions
	}
	c.in = bufio.NewReaderSize(source, 16<<10)
	c.close = sync.OnceFunc(func() { _ = conn.Close() })
	return c
}

// Close ends reads and writes.
func (c *Conn) Close() { c.close() }

// Free gives back the shared memory, once the connection is closed and no Data is in use.
func (c *Conn) Free() {
	if c.regions != nil {
		c.regions.unmapAll()
	}
}

// Data is a parcel's payload. It may lie in shared memory, until it is released or sent.
type Data struct {
	Bytes []byte
	// At most one is set: a region of this end, or the number of one of the other's.
	own    *region
	theirs uint64
	lent   bool
}

// Shared reports whether the bytes lie in shared memory.
func (d Data) Shared() bool { return d.own != nil || d.theirs != 0 }

// Allocate returns memory that Send need not copy. Its content is undefined.
func (c *Conn) Allocate(size int) Data {
	if r := c.regions.take(size); r != nil {
		return Data{Bytes: r.memory[:size:size], own: r}
	}
	return Data{Bytes: make([]byte, size)}
}

// Stage copies data to shared memory, if that is how it should travel.
func (c *Conn) Stage(data []byte) Data {
	if r := c.regions.lentAt(data); r != nil && !r.revoked.Load() {
		return Data{Bytes: data, own: r, lent: true}
	}
	if r := c.regions.take(len(data)); r != nil {
		return Data{Bytes: r.memory[:copy(r.memory, data)], own: r}
	}
	return Data{Bytes: data}
}

// Release ends the use of data: this end's own, or what the other end sent and now may use again.
func (c *Conn) Release(ctx context.Context, d Data) {
	switch {
	case d.lent:
	case d.own != nil:
		c.regions.put(d.own.id)
	case d.theirs != 0:
		_ = c.Send(ctx, &messages.Parcel{Body: &messages.Parcel_Release{Release: d.theirs}}, Data{}) // A broken connection shows in Receive.
	}
}

// Send writes a parcel and its data. If the context ends between two chunks the rest is
// abandoned, as is data over the limit; the receiver hears of that, and Send succeeds.
// A write that stays blocked after the context has ended closes the connection.
func (c *Conn) Send(ctx context.Context, p *messages.Parcel, d Data) error {
	done := make(chan struct{})
	defer close(done)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-done:
		case <-time.After(stuckAfter):
			c.Close()
		}
	})()
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	err := c.write(ctx, p, d)
	if err != nil {
		c.Close()
	}
	return err
}

func delimited(to []byte, p *messages.Parcel) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend(protowire.AppendVarint(to, uint64(proto.Size(p))), p)
}

func (c *Conn) write(ctx context.Context, p *messages.Parcel, d Data) (err error) {
	var head []byte
	for _, id := range c.regions.trim() {
		head, _ = delimited(head, &messages.Parcel{Body: &messages.Parcel_Forget{Forget: id}})
	}
	if p.DataLength = uint64(len(d.Bytes)); d.own != nil {
		p.Region = d.own.id
	}
	if head, err = delimited(head, p); err != nil {
		return err
	}
	if d.own != nil {
		return c.regions.write(head, d.own)
	}
	for rest := d.Bytes; len(head) > 0 || len(rest) > 0; head = nil {
		piece := rest[:min(len(rest), chunkSize)]
		if rest = rest[len(piece):]; len(piece) > 0 {
			if ctx.Err() != nil || len(d.Bytes) > MaxData {
				piece, rest = nil, nil
			}
			head = appendChunkHeader(head, len(piece))
		}
		if _, err := (&net.Buffers{head, piece}).WriteTo(c.conn); err != nil {
			return err
		}
	}
	return nil
}

// appendChunkHeader starts a delimited Chunk, so that its data can follow uncopied. An empty one abandons the rest.
func appendChunkHeader(to []byte, size int) []byte {
	to = protowire.AppendVarint(to, uint64(protowire.SizeTag(1)+protowire.SizeBytes(size)))
	return protowire.AppendVarint(protowire.AppendTag(to, 1, protowire.BytesType), uint64(size))
}

// Receive returns the next parcel. Its data must be read or skipped before the one after.
func (c *Conn) Receive() (*messages.Parcel, error) {
	for {
		p := &messages.Parcel{}
		if err := (protodelim.UnmarshalOptions{MaxSize: maxParcel}).UnmarshalFrom(c.in, p); err != nil {
			return nil, err
		}
		switch body := p.Body.(type) {
		case *messages.Parcel_Release:
			c.regions.put(body.Release)
		case *messages.Parcel_Forget:
			c.regions.forget(body.Forget)
		default:
			return p, nil
		}
	}
}

// Read returns the data of the parcel just received.
func (c *Conn) Read(p *messages.Parcel) (Data, error) {
	if p.DataLength > MaxData {
		return Data{}, fmt.Errorf("a parcel announces %d bytes, and the limit is %d", p.DataLength, MaxData)
	}
	if p.Region != 0 {
		memory, err := c.regions.find(p.Region, int(p.DataLength))
		return Data{Bytes: memory, theirs: p.Region}, err
	}
	data := make([]byte, p.DataLength)
	rest := data
	return Data{Bytes: data}, c.chunks(p, func(size int) error {
		_, err := io.ReadFull(c.in, rest[:size])
		rest = rest[size:]
		return err
	})
}

// Skip passes over the data of the parcel just received.
func (c *Conn) Skip(p *messages.Parcel) error {
	if p.Region != 0 {
		_, err := c.regions.find(p.Region, 0)
		return err
	}
	return c.chunks(p, func(size int) error {
		_, err := c.in.Discard(size)
		return err
	})
}

func (c *Conn) chunks(p *messages.Parcel, take func(size int) error) error {
	for left := p.DataLength; left > 0; {
		size, err := c.chunkHeader()
		switch {
		case err != nil:
			return err
		case size == 0:
			return ErrAbandoned
		case size > left:
			return errors.New("a chunk runs past its parcel's data")
		}
		if err := take(int(size)); err != nil {
			return err
		}
		left -= size
	}
	return nil
}

func (c *Conn) chunkHeader() (size uint64, err error) {
	var fields [3]uint64 // the Chunk's length, its one tag, and the data's length
	for i := range fields {
		if fields[i], err = binary.ReadUvarint(c.in); err != nil {
			return 0, err
		}
	}
	if size = fields[2]; size > chunkSize || fields[1] != protowire.EncodeTag(1, protowire.BytesType) || fields[0] != uint64(1+protowire.SizeBytes(int(size))) {
		return 0, errors.New("bytes on the connection are not a chunk")
	}
	return size, nil
}
