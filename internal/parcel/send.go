package parcel

import (
	"context"
	"net"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/messages"
)

// Send writes a parcel and its data, after all that were sent before. If that fails it
// closes the connection, which shows in Receive. Data over the limit is abandoned.
//
// If the context ends first, Send returns and the data is abandoned: the parcel still
// goes, so that it keeps its place, and the receiver hears that its data will not.
func (c *Conn) Send(ctx context.Context, p *messages.Parcel, d Data) {
	done := make(chan struct{})
	c.mu.Lock()
	previous := c.lastSend
	c.lastSend = done
	c.mu.Unlock()
	from := &source{rest: d.Bytes, abandoned: len(d.Bytes) > MaxData || ctx.Err() != nil, copies: ctx.Done() != nil}
	write := func() {
		defer close(done)
		<-previous
		if c.write(p, d, from) != nil {
			c.Close()
		}
	}
	if !from.copies {
		write()
		return
	}
	go write()
	select {
	case <-done:
	case <-ctx.Done():
		from.abandon()
	}
}

// source deals out a sender's data. Where the sender may take it back, a blocked write must hold only a copy.
type source struct {
	mu                sync.Mutex
	rest, buffer      []byte
	abandoned, copies bool
}

func (s *source) abandon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandoned = true
}

// next returns a chunk, which is empty if the rest is abandoned.
func (s *source) next() (chunk []byte, last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.abandoned {
		return nil, true
	}
	chunk = s.rest[:min(len(s.rest), chunkSize)]
	if s.rest = s.rest[len(chunk):]; s.copies {
		s.buffer = append(s.buffer[:0], chunk...)
		chunk = s.buffer
	}
	return chunk, len(s.rest) == 0
}

func delimited(to []byte, p *messages.Parcel) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend(protowire.AppendVarint(to, uint64(proto.Size(p))), p)
}

func (c *Conn) write(p *messages.Parcel, d Data, from *source) (err error) {
	var head []byte
	for _, id := range c.regions.trim() {
		head, _ = delimited(head, &messages.Parcel{Body: &messages.Parcel_Forget{Forget: id}})
	}
	if p.DataLength = uint64(len(d.Bytes)); d.own != nil {
		p.Region = d.own.id
	}
	switch head, err = delimited(head, p); {
	case err != nil:
		return err
	case d.own != nil:
		return c.regions.write(head, d.own)
	case len(d.Bytes) == 0:
		_, err = c.conn.Write(head)
		return err
	}
	for last := false; !last && err == nil; head = nil {
		var chunk []byte
		chunk, last = from.next()
		_, err = (&net.Buffers{appendChunkHeader(head, len(chunk)), chunk}).WriteTo(c.conn)
	}
	return err
}

// appendChunkHeader starts a delimited Chunk, so that its data can follow as it is.
func appendChunkHeader(to []byte, size int) []byte {
	to = protowire.AppendVarint(to, uint64(protowire.SizeTag(1)+protowire.SizeBytes(size)))
	return protowire.AppendVarint(protowire.AppendTag(to, 1, protowire.BytesType), uint64(size))
}
