package messages

import (
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	// HeaderSize is the number of bytes before a frame's payload: one cache line.
	HeaderSize = 64
	// MaxPayload is the largest payload of one frame.
	MaxPayload = 1 << 20
)

// Header is a Frame without its payload. Its encoding followed by Length bytes
// is a valid Stream of one Frame.
type Header struct {
	Stream, Sequence, Digest          uint64
	To, From, Transfer, Chunk, Credit uint32
	Length                            uint32
	Kind                              Frame_Kind
}

// Where each value starts. Its tag is the byte before.
const (
	atFrameLength = 1
	atKind        = 6
	atTo          = 8
	atFrom        = 13
	atStream      = 18
	atSequence    = 27
	atDigest      = 36
	atTransfer    = 45
	atChunk       = 50
	atCredit      = 55
	atLength      = 60

	// frameOverhead is what the Frame adds to its payload, inside the Stream.
	frameOverhead = HeaderSize - atKind + 1
)

// blank is a header with its tags and no values; tagMask selects the tags.
var blank, tagMask = func() (tags, mask [HeaderSize]byte) {
	put := func(at int, field protowire.Number, typ protowire.Type) {
		tags[at-1], mask[at-1] = byte(protowire.EncodeTag(field, typ)), 0xff
	}
	put(atFrameLength, 1, protowire.BytesType)
	put(atKind, 1, protowire.VarintType)
	put(atTo, 2, protowire.Fixed32Type)
	put(atFrom, 3, protowire.Fixed32Type)
	put(atStream, 4, protowire.Fixed64Type)
	put(atSequence, 5, protowire.Fixed64Type)
	put(atDigest, 6, protowire.Fixed64Type)
	put(atTransfer, 7, protowire.Fixed32Type)
	put(atChunk, 8, protowire.Fixed32Type)
	put(atCredit, 9, protowire.Fixed32Type)
	put(atLength, 10, protowire.BytesType)
	return tags, mask
}()

var le = binary.LittleEndian

// padded is v as a varint of exactly four bytes, which protobuf parsers accept.
func padded(v uint32) uint32 {
	return v&0x7f | v<<1&0x7f00 | v<<2&0x7f0000 | v<<3&0x7f000000 | 0x808080
}

func unpadded(v uint32) uint32 {
	return v&0x7f | v&0x7f00>>1 | v&0x7f0000>>2 | v&0x7f000000>>3
}

// Encode writes the header to b. Its first byte is never zero.
func (h *Header) Encode(b *[HeaderSize]byte) { le.PutUint64(b[:], h.EncodeRest(b)) }

// EncodeRest is Encode, but returns the first 8 bytes, little-endian, in place of writing them.
// A frame in shared memory is published by those.
func (h *Header) EncodeRest(b *[HeaderSize]byte) (first uint64) {
	b[atFrom-1], b[atStream-1], b[atSequence-1], b[atDigest-1] = blank[atFrom-1], blank[atStream-1], blank[atSequence-1], blank[atDigest-1]
	b[atTransfer-1], b[atChunk-1], b[atCredit-1], b[atLength-1] = blank[atTransfer-1], blank[atChunk-1], blank[atCredit-1], blank[atLength-1]
	le.PutUint32(b[atTo:], h.To)
	le.PutUint32(b[atFrom:], h.From)
	le.PutUint64(b[atStream:], h.Stream)
	le.PutUint64(b[atSequence:], h.Sequence)
	le.PutUint64(b[atDigest:], h.Digest)
	le.PutUint32(b[atTransfer:], h.Transfer)
	le.PutUint32(b[atChunk:], h.Chunk)
	le.PutUint32(b[atCredit:], h.Credit)
	le.PutUint32(b[atLength:], padded(h.Length))
	return le.Uint64(blank[:]) | uint64(padded(h.Length+frameOverhead))<<(8*atFrameLength) | uint64(byte(h.Kind))<<(8*atKind)
}

// wrongTags returns the bits in which one word of a header differs from what the tags demand.
func wrongTags(b *[HeaderSize]byte, word int) uint64 {
	return le.Uint64(b[8*word:])&le.Uint64(tagMask[8*word:]) ^ le.Uint64(blank[8*word:])
}

var errNotAFrame = errors.New("bytes on the link are not a frame")

// Decode reads a header in the one layout that Encode writes.
func (h *Header) Decode(b *[HeaderSize]byte) error {
	wrong := wrongTags(b, 0) | wrongTags(b, 1) | wrongTags(b, 2) | wrongTags(b, 3) |
		wrongTags(b, 4) | wrongTags(b, 5) | wrongTags(b, 6) | wrongTags(b, 7)
	length := le.Uint32(b[atLength:])
	h.Length = unpadded(length)
	h.Kind = Frame_Kind(b[atKind])
	if wrong != 0 || h.Kind < Frame_CHUNK || h.Kind > Frame_PULLED ||
		length != padded(h.Length) || le.Uint32(b[atFrameLength:]) != padded(h.Length+frameOverhead) {
		return errNotAFrame
	}
	if h.Length > MaxPayload {
		return fmt.Errorf("a frame announces %d bytes, and the limit is %d", h.Length, MaxPayload)
	}
	h.To = le.Uint32(b[atTo:])
	h.From = le.Uint32(b[atFrom:])
	h.Stream = le.Uint64(b[atStream:])
	h.Sequence = le.Uint64(b[atSequence:])
	h.Digest = le.Uint64(b[atDigest:])
	h.Transfer = le.Uint32(b[atTransfer:])
	h.Chunk = le.Uint32(b[atChunk:])
	h.Credit = le.Uint32(b[atCredit:])
	return nil
}
