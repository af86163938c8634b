package sim

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/muster/muster/internal/env"
)

// timeline writes Chrome's trace format. Its methods do nothing on nil.
type timeline struct {
	out *bufio.Writer
	// named holds the process and track of each track that has been given its name.
	named map[[2]int]bool
	open  []span
}

// Each process has these tracks, and after them as many as it has calls at once.
const eventsTrack, framesTrack, callsTrack = 1, 2, 3

type span struct {
	ticket         *env.Ticket
	process, track int
	name           string
	start          time.Duration
}

type timelineEvent struct {
	Name     string            `json:"name"`
	Phase    string            `json:"ph"`
	Start    float64           `json:"ts"`
	Duration float64           `json:"dur"`
	Process  int               `json:"pid"`
	Thread   int               `json:"tid"`
	Args     map[string]string `json:"args,omitempty"`
}

func newTimeline(out io.Writer) *timeline {
	if out == nil {
		return nil
	}
	t := &timeline{out: bufio.NewWriter(out), named: make(map[[2]int]bool)}
	_, _ = t.out.WriteString(`{"displayTimeUnit":"ns","traceEvents":[` + "\n") // Flush reports any error.
	return t
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func (t *timeline) write(process, track int, e timelineEvent) {
	// Perfetto takes process 0 for the kernel, and wants no two threads with one number.
	e.Process, e.Thread = process+1, (process+1)<<12+track
	if key := [2]int{process, track}; !t.named[key] {
		first := len(t.named) == 0
		t.named[key] = true
		name := [...]string{eventsTrack: "faults and views", framesTrack: "frames", callsTrack: "calls"}[min(track, callsTrack)]
		t.encode(first, timelineEvent{Name: "process_name", Phase: "M", Process: e.Process, Args: map[string]string{"name": fmt.Sprintf("process %d, pid", process)}})
		t.encode(false, timelineEvent{Name: "thread_name", Phase: "M", Process: e.Process, Thread: e.Thread, Args: map[string]string{"name": name}})
	}
	t.encode(false, e)
}

func (t *timeline) encode(first bool, e timelineEvent) {
	if !first {
		_ = t.out.WriteByte(',')
	}
	_ = json.NewEncoder(t.out).Encode(e)
}

func (t *timeline) mark(now time.Duration, process, track int, name string) {
	if t != nil {
		t.write(process, track, timelineEvent{Name: name, Phase: "i", Start: micros(now)})
	}
}

// begin is called from the program, whose stack names the span.
func (t *timeline) begin(now time.Duration, process int, ticket *env.Ticket) {
	if t == nil {
		return
	}
	next := span{ticket: ticket, process: process, track: callsTrack, start: now}
	for slices.ContainsFunc(t.open, func(s span) bool { return s.process == process && s.track == next.track }) {
		next.track++
	}
	next.name, _ = whereabouts()
	t.open = append(t.open, next)
}

func (t *timeline) end(now time.Duration, ticket *env.Ticket) {
	if t == nil {
		return
	}
	t.open = slices.DeleteFunc(t.open, func(s span) bool {
		if s.ticket == ticket {
			t.writeSpan(s, now)
		}
		return s.ticket == ticket
	})
}

func (t *timeline) writeSpan(s span, end time.Duration) {
	t.write(s.process, s.track, timelineEvent{Name: s.name, Phase: "X", Start: micros(s.start), Duration: micros(end - s.start)})
}

func (t *timeline) close(now time.Duration) error {
	if t == nil {
		return nil
	}
	for _, s := range t.open {
		s.name += " (never returned)"
		t.writeSpan(s, now)
	}
	_, _ = t.out.WriteString("]}\n")
	if err := t.out.Flush(); err != nil {
		return fmt.Errorf("sim: cannot write the timeline: %w", err)
	}
	return nil
}
