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

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/muster/muster/messages"
)

const (
	// MaxData is the most data in one request, or one response.
	MaxData = 4 << 30
	// maxParcel bounds a message without its data. The status of a large view is the longest.
	maxParcel = 64 << 20
	chunkSize = 1 << 20
)

// ErrAbandoned says that the sender gave up partway through a parcel's data. The connection is still good.
var ErrAbandoned = errors.New("the sender gave up on the request")

// Conn is one end of a connection. Any goroutine may send, and one may receive.
type Conn struct {
	conn    net.Conn
	in      *bufio.Reader
	regions *regions // nil unless both ends are on one host
	close   func()

	mu sync.Mutex
	// lastSend is closed once the latest parcel has been written.
	lastSend chan struct{}
}

// New takes over an authenticated connection.
func New(conn net.Conn) *Conn {
	c := &Conn{conn: conn, lastSend: make(chan struct{})}
	close(c.lastSend)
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
	c.mu.Lock()
	writing := c.lastSend
	c.mu.Unlock()
	<-writing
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
	if r := c.regions.useLent(data); r != nil {
		return Data{Bytes: data, own: r, lent: true}
	}
	if r := c.regions.take(len(data)); r != nil {
		return Data{Bytes: r.memory[:copy(r.memory, data)], own: r}
	}
	return Data{Bytes: data}
}

// Release ends a use of data, this end's or the other's.
func (c *Conn) Release(d Data) {
	if d.own != nil {
		c.regions.put(d.own.id)
	} else if d.theirs != 0 {
		c.regions.unuse(d.theirs, false)
	}
}

// Return is Release, and also tells the other end if the data lay in one of its regions.
func (c *Conn) Return(d Data) {
	if c.Release(d); d.theirs != 0 {
		c.Post(&messages.Parcel{Body: &messages.Parcel_Release{Release: d.theirs}})
	}
}

// Post sends a parcel with no data, and does not wait for it to be written.
func (c *Conn) Post(p *messages.Parcel) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	c.Send(ctx, p, Data{})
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
			c.regions.unuse(body.Forget, true)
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
		return c.regions.find(p.Region, int(p.DataLength))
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
		d, err := c.regions.find(p.Region, 0)
		c.Release(d)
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
