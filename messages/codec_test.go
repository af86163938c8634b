package messages

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/proto"
)

func TestFramesAreValidProtobuf(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var wire []byte
	want := &Stream{}
	for _, length := range []int{0, 1, 68, 69, 127, 128, 16383, 16384, MaxPayload} {
		h := Header{
			Kind: Frame_Kind(1 + r.IntN(6)), To: r.Uint32(), From: r.Uint32(), Stream: r.Uint64(), Sequence: r.Uint64(),
			Digest: r.Uint64(), Transfer: r.Uint32(), Chunk: r.Uint32(), Credit: r.Uint32(), Length: uint32(length),
		}
		payload := bytes.Repeat([]byte{byte(length)}, length)
		var b [HeaderSize]byte
		h.Encode(&b)
		var back Header
		if err := back.Decode(&b); err != nil || back != h {
			t.Fatalf("decoded %+v, %v; want %+v", back, err, h)
		}
		wire = append(append(wire, b[:]...), payload...)
		want.Frames = append(want.Frames, &Frame{
			Kind: h.Kind, To: h.To, From: h.From, Stream: h.Stream, Sequence: h.Sequence,
			Digest: h.Digest, Transfer: h.Transfer, Chunk: h.Chunk, Credit: h.Credit, Payload: payload,
		})
	}
	got := &Stream{}
	if err := proto.Unmarshal(wire, got); err != nil || !proto.Equal(got, want) {
		t.Fatalf("the generated code reads other frames (error: %v)", err)
	}
}

func TestOversizedFrameIsRefused(t *testing.T) {
	var b [HeaderSize]byte
	(&Header{Kind: Frame_CHUNK, Length: MaxPayload + 1}).Encode(&b)
	if err := new(Header).Decode(&b); err == nil {
		t.Fatal("accepted")
	}
}

func FuzzDecode(f *testing.F) {
	var b [HeaderSize]byte
	(&Header{Kind: Frame_GRANT, Length: 5}).Encode(&b)
	f.Add(b[:])
	f.Add([]byte("GET / HTTP/1.1\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var in, out [HeaderSize]byte
		copy(in[:], data)
		var h Header
		if h.Decode(&in) != nil {
			return
		}
		if h.Encode(&out); in != out {
			t.Fatalf("accepted %x, which encodes as %x", in, out)
		}
	})
}
