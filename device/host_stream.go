package device

import (
	"slices"
	"time"
)

// work is one entry of a stream.
type work struct {
	run     func()
	regions []*region
	// held keeps it from running, and ticks is how long it lasts: milliseconds, or polls of a seeded device.
	held  bool
	ticks int
	// due is when it runs though nobody has waited for it.
	due time.Time
}

type hostStream struct {
	queue []*work
	// done counts the work that has left the queue, and wanted is the furthest count that anyone has waited for.
	done, wanted int
	// running is set while the head of the queue touches memory, which it does without the device's lock.
	running bool
	wake    chan struct{}
}

func newHostStream() *hostStream { return &hostStream{wake: make(chan struct{}, 1)} }

// A place in a stream is reached once so much of its work is done. The zero place always is.
type place struct {
	stream *hostStream
	count  int
}

func (s *hostStream) end() place { return place{s, s.done + len(s.queue)} }

func (p place) reached() bool { return p.stream == nil || p.stream.done >= p.count }

// hurry ends the lag of the work before p, and of no later work.
func (p place) hurry() {
	if !p.reached() && p.stream.wanted < p.count {
		p.stream.wanted = p.count
		p.stream.nudge()
	}
}

func (s *hostStream) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (h *Host) stream(s Stream) (*hostStream, error) {
	if h.broken != nil {
		return nil, h.broken
	}
	stream := h.streams[s]
	if stream == nil {
		return nil, h.errorf("%#x is not a stream of this device", s)
	}
	return stream, nil
}

// NewStream implements [Device].
func (h *Host) NewStream() (Stream, error) { return create(h, &h.streams, newHostStream()) }

// NewEvent implements [Device]. An event that was never recorded has passed.
func (h *Host) NewEvent() (Event, error) { return create(h, &h.events, place{}) }

// FreeStream implements [Device]. Work that is queued still runs.
func (h *Host) FreeStream(s Stream) error { return destroy(h, &h.streams, s, "a stream") }

// FreeEvent implements [Device].
func (h *Host) FreeEvent(e Event) error { return destroy(h, &h.events, e, "an event") }

func create[K ~uintptr, V any](h *Host, table *map[K]V, value V) (K, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.broken != nil {
		return 0, h.broken
	}
	key := K(serial.Add(1))
	(*table)[key] = value
	return key, nil
}

func destroy[K ~uintptr, V any](h *Host, table *map[K]V, key K, what string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, known := (*table)[key]; !known || key == 0 {
		return h.errorf("%#x is not %s that this device made", key, what)
	}
	delete(*table, key)
	return nil
}

// Record implements [Device].
func (h *Host) Record(e Event, s Stream) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	stream, err := h.stream(s)
	if err == nil {
		_, err = h.event(e)
	}
	if err == nil {
		h.events[e] = stream.end()
	}
	return err
}

func (h *Host) event(e Event) (place, error) {
	at, known := h.events[e]
	if h.broken == nil && !known {
		return at, h.errorf("%#x is not an event of this device", e)
	}
	return at, h.broken
}

// Passed implements [Device].
func (h *Host) Passed(e Event) (bool, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	at, err := h.event(e)
	if err != nil {
		return false, err
	}
	if h.dice != nil {
		h.poll()
	}
	at.hurry()
	return at.reached(), nil
}

// Synchronize implements [Device].
func (h *Host) Synchronize(s Stream) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	stream, err := h.stream(s)
	if err != nil {
		return err
	}
	return h.await(stream.end())
}

func (h *Host) await(at place) error {
	at.hurry()
	// Even on a failure, the caller's memory is not given back while work touches it.
	for !at.reached() {
		if h.dice != nil && !at.stream.queue[0].held {
			h.poll()
		} else {
			h.changed.Wait()
		}
	}
	return h.broken
}

// Hold queues a kernel that lasts until release is called.
func (h *Host) Hold(s Stream) (release func(), err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	stream, err := h.stream(s)
	if err != nil {
		return nil, err
	}
	kernel := &work{run: func() {}, held: true}
	h.enqueue(stream, kernel)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		kernel.held = false
		stream.nudge()
		h.changed.Broadcast()
	}, nil
}

// Delay queues a kernel that lasts at least so many milliseconds, or on a seeded device so many polls.
func (h *Host) Delay(s Stream, ticks int) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	stream, err := h.stream(s)
	if err == nil {
		h.enqueue(stream, &work{run: func() {}, ticks: max(ticks, 0)})
	}
	return err
}

func (h *Host) enqueue(s *hostStream, w *work) {
	idle := len(s.queue) == 0
	s.queue = append(s.queue, w)
	if idle {
		h.busy = append(h.busy, s)
	}
	if h.dice != nil {
		w.ticks += h.drawPolls()
		return
	}
	w.due = time.Now().Add(h.lag)
	if idle {
		go h.serve(s)
	}
}

// retire takes the head off a stream, whether or not it ran.
func (h *Host) retire(s *hostStream) {
	space.release(s.queue[0].regions)
	s.queue[0] = nil
	s.queue = s.queue[1:]
	s.done++
	if len(s.queue) == 0 {
		h.busy = slices.DeleteFunc(h.busy, func(other *hostStream) bool { return other == s })
	}
	h.changed.Broadcast()
}

// stop drops all queued work, and returns once none is running.
func (h *Host) stop(why error) {
	h.broken = why
	for len(h.busy) > 0 {
		if s := h.busy[0]; s.running {
			h.changed.Wait()
		} else {
			h.retire(s)
			s.nudge()
		}
	}
}
