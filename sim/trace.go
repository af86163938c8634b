package sim

import (
	"fmt"
	"hash/crc32"
	"io"

	"github.com/muster/muster/messages"
)

// trace hashes events, and writes them out if asked to.
type trace struct {
	hash uint64
	out  io.Writer
}

// The constants of FNV-1a, here applied to words.
const offsetBasis, prime = 14695981039346656037, 1099511628211

func newTrace(out io.Writer) trace { return trace{offsetBasis, out} }

func (t *trace) add(words ...uint64) {
	for _, word := range words {
		t.hash = (t.hash ^ word) * prime
		t.hash ^= t.hash >> 32
	}
}

func (r *rank) note(what string) {
	r.trace.add(uint64(r.now), uint64(r.index), uint64(crc32.ChecksumIEEE([]byte(what))))
	if r.trace.out != nil {
		_, _ = fmt.Fprintf(r.trace.out, "%12v rank %d %s\n", r.now, r.index, what)
	}
}

func (r *rank) noteFrame(from *rank, h *messages.Header, payload []byte) {
	r.result.Frames++
	r.trace.add(uint64(r.now), uint64(r.index), uint64(from.index), uint64(h.Kind), h.Stream, h.Sequence, h.Digest,
		uint64(h.Transfer), uint64(h.Chunk), uint64(crc32.ChecksumIEEE(payload)))
	if r.trace.out != nil {
		_, _ = fmt.Fprintf(r.trace.out, "%12v rank %d gets %v from rank %d: call %d, transfer %d, chunk %d, %d bytes\n",
			r.now, r.index, h.Kind, from.index, h.Sequence, h.Transfer, h.Chunk, h.Length)
	}
}
