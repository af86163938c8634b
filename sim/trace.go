package sim

import (
	"fmt"
	"hash/crc32"
	"io"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/messages"
)

// trace hashes events, and writes them out if asked to.
type trace struct {
	hash     uint64
	out      io.Writer
	timeline *timeline
}

// The constants of FNV-1a, here applied to words.
const offsetBasis, prime = 14695981039346656037, 1099511628211

func newTrace(out, timeline io.Writer) trace { return trace{offsetBasis, out, newTimeline(timeline)} }

func (t *trace) add(words ...uint64) {
	for _, word := range words {
		t.hash = (t.hash ^ word) * prime
		t.hash ^= t.hash >> 32
	}
}

func (s *simulation) record(who int, what string) {
	s.trace.add(uint64(s.now), uint64(who))
	for i := range len(what) {
		s.trace.add(uint64(what[i]))
	}
	if s.trace.out != nil {
		_, _ = fmt.Fprintf(s.trace.out, "%12v process %d %s\n", s.now, who, what)
	}
}

func (p *process) note(what string) { p.record(p.index, what) }

// announce notes something that the timeline shows too.
func (p *process) announce(format string, args ...any) {
	what := fmt.Sprintf(format, args...)
	p.note(what)
	p.trace.timeline.mark(p.now, p.index, eventsTrack, what)
}

func (s *simulation) noteFault(f Fault, verb string) {
	s.processes[f.Processes[0]].announce("fault %s: %s of %v for %v", verb, f.Kind, f.Processes, f.For)
}

func (p *process) noteFrame(from *process, h *messages.Header, payload []byte) {
	if h.Kind == messages.Frame_DEVICE_CHUNK {
		payload = nil // A handle differs from run to run.
	}
	p.result.Frames++
	p.trace.add(uint64(p.now), uint64(p.index), uint64(from.index), uint64(h.Kind), h.Stream, h.Sequence, h.Digest,
		uint64(h.Transfer), uint64(h.Chunk), uint64(crc32.ChecksumIEEE(payload)))
	if p.trace.out == nil && p.trace.timeline == nil {
		return
	}
	what := fmt.Sprintf("gets %v from process %d: %s", h.Kind, from.index, describe(h, payload))
	if p.trace.out != nil {
		_, _ = fmt.Fprintf(p.trace.out, "%12v process %d %s\n", p.now, p.index, what)
	}
	p.trace.timeline.mark(p.now, p.index, framesTrack, what)
}

func describe(h *messages.Header, payload []byte) string {
	if control := new(messages.Control); h.Kind == messages.Frame_CONTROL && proto.Unmarshal(payload, control) == nil {
		return fmt.Sprintf("%.400s", strings.Join(strings.Fields(control.String()), " "))
	}
	return fmt.Sprintf("call %d, transfer %d, chunk %d, %d bytes", h.Sequence, h.Transfer, h.Chunk, h.Length)
}
